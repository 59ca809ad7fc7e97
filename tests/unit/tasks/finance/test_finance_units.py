"""The conversion of scales, and the signs of outflows."""

from random import Random

import pytest
from pydantic import TypeAdapter

from slmnet.tasks import Operand, Query
from slmnet.tasks.finance import Finance
from slmnet.utils.formula import evaluate_formula, parse_formula

TASK = Finance()

RESULTS = """Results (in millions, except per share)

| | 2024 | 2023 |
| Sales | $4,500 | $4,100 |
| Net income | 900 | 800 |
| Earnings per share | $2.50 | $2.25 |
| Number of stores | 1,200 | 1,100 |
| Diluted shares | 360 | 355 |
| Net margin | 20.0% | 19.5% |

Debt was $1.2 billion in 2024 and $950 million in 2023. Rent was $1,910,000."""
CASH_FLOWS = """(in millions)

| | 2024 | 2023 |
| Sales | 4,000 | 3,500 |
| Net cash provided by operating activities | 900 | 800 |
| Capital expenditures | (200) | (150) |
| Interest expense | (310) | (300) |
| Net loss | (40) | (20) |"""
TWO_SCALES = "Income (in thousands)\n\n||2024|\n|Profit|450,000|\n\nAssets (in millions)\n\n||2024|\n|Assets|9,000|"


def build_statement(note, label, figure):
    return f"{note}\n\n||2024|\n|Sales|$4,500|\n|{label}|{figure}|"


@pytest.mark.parametrize(
    ("context", "question", "formula", "expected_output", "expected_display"),
    [
        (RESULTS, "What were sales, in billions?", "A Z", "4500/1000", "$4.5 billion"),
        (RESULTS, "What were sales in $bn?", "A Z * 1000", "4500/1000", "$4.5 billion"),
        (RESULTS, "How many thousand dollars were sales?", "A Z", "4500*1000", "$4,500,000 thousand"),
        (RESULTS, "What was net income, in dollars?", "B Z", "900*1000000", "$900,000,000"),
        (RESULTS, "What were sales, in millions of dollars?", "A Z / 1000", "4500", "$4,500 million"),
        (RESULTS, "By how much did sales exceed $950 million?", "A Z - 950", "4500-950", "$3,550 million"),
        (RESULTS, "By what percent did debt grow?", "(1.2 - 950) / 950", "(1.2*1000-950)/950", "26.32%"),
        (RESULTS, "What is the ratio of debt to sales?", "1.2 / A Z", "1.2*1000/4500", "0.26667"),
        (RESULTS, "What was rent, in millions?", "1910000", "1910000/1000000", "$1.91 million"),
        (RESULTS, "What were earnings per share, in dollars?", "C Z", "2.50", "$2.5"),
        (RESULTS, "What were sales per share?", "A Z / E Z", "4500/360", "$12.5"),
        (RESULTS, "What were sales per store?", "A Z / D Z", "4500*1000000/1200", "$3,750,000"),
        (RESULTS, "What were earnings, in billions?", "C Z * E Z", "2.50*360/1000", "$0.9 billion"),
        (RESULTS, "By how many basis points did it rise?", "F Z - F Y", "(20.0%-19.5%)*10000", "50 basis points"),
        (RESULTS, "What was the percentage margin?", "B Z / A Z * 100", "900/4500", "20%"),
        (TWO_SCALES, "What percent of assets was profit?", "A Z / B Z", "450000/(9000*1000)", "5%"),
        ("||2024|\n|Sales|470,000,000|", "What were sales, in millions?", "A Z", "470000000/1000000", "470 million"),
        ("||2024|\n|Sales|4,700|", "What were sales, in billions?", "A Z / 1000", "4700/1000", "4.7"),
        ("||Share (%)|\n|Asia|41.5|\n|Europe|0.5|", "What was Europe's share?", "B Z", "0.5/100", "0.5%"),
        ("||2024|\n|Tax rate|0.21|", "What was the tax rate?", "A Z", "0.21", "0.21"),
        ("Sales were $2 billion and $3 billion.", "What was the average?", "(3 + 2) / 2", "(3+2)/2", "$2.5 billion"),
        ("The rate was 21 percent.", "What was the rate?", "21", "21/100", "21%"),
    ],
    ids=lambda value: value[:30],
)
def test_conversion_is_in_the_formula(context, question, formula, expected_output, expected_display):
    result = TASK.parse(Query(question, context), formula)
    assert result.output == expected_output
    assert result.display == expected_display


@pytest.mark.parametrize(
    ("note", "label", "figure", "expected_unit"),
    [
        ("(in millions, except per share)", "Basic shares", "360", "million"),
        ("(in thousands, except share and per share data)", "Basic shares", "4,783,000", None),
        ("(dollars in millions, shares in thousands)", "Basic shares", "360,000", "thousand"),
        ("(dollars in millions, shares in thousands)", "Costs", "360", "$ million"),
        ("(in millions, except shares, which are reflected in thousands)", "Basic shares", "360,000", "thousand"),
        ("(in millions, except prices) Options", "Basic shares", "360", "million"),
        ("($ in millions)", "Diluted shares", "93.4", "million"),
        ("(in millions)", "Average ticket", "$89.31", None),
        ("(in millions)", "Dividends per common share", "1.04", "$"),
        ("(in millions)", "Dividends ($1.04 per share)", "310", "$ million"),
        ("(in millions)", "Repurchases of shares", "310", "$ million"),
        ("(in millions)", "Effect of exchange rates", "31", "$ million"),
        ("(in millions)", "Backlog (in billions)", "3.1", "$ billion"),
        ("(in millions)", "Number of employees", "3,100", None),
        ("All amounts are in thousands.\n\nIt grew.\n\nIt is large.\n\nResults", "Costs", "310", "$ thousand"),
    ],
)
def test_operand_has_the_unit_of_its_row(note, label, figure, expected_unit):
    (operand,) = TASK.parse(Query("What was it?", build_statement(note, label, figure)), "B Z").operands
    assert operand.unit == expected_unit


def test_equal_tables_have_the_units_of_their_own_documents():
    table = "Results:\n\n| | 2024 | 2023 |\n| Sales | $4,500 | $4,100 |"
    contexts = [f"All amounts are in {scale}s.\n\n{table}" for scale in ("million", "thousand")]
    units = [TASK.parse(Query("What were sales?", context), "A Z").operands[0].unit for context in contexts]
    assert units == ["$ million", "$ thousand"]


@pytest.mark.parametrize(("separator", "expected_pages"), [("\n\n\f\n\n", [3, 2]), ("\n\n", [None, None])])
def test_operand_has_its_page(separator, expected_pages):
    context = separator.join(["Annual report.", "Rent was $41 million.", "||2024|\n|Sales|450|"])
    operands = TASK.parse(Query("What were sales less rent?", context), "A Z - 41").operands
    assert [operand.page for operand in operands] == expected_pages


def test_operand_stored_without_page_and_unit_is_loaded():
    operand = TypeAdapter(Operand).validate_json('{"number": "450", "source": "sales, 2024", "span": [7, 10]}')
    assert operand == Operand("450", "sales, 2024", (7, 10), page=None, unit=None)


@pytest.mark.parametrize(
    ("question", "formula", "expected_output"),
    [
        ("What was interest expense?", "D Z", "-310"),
        ("How much did it spend on capital expenditures?", "C Z", "abs(-200)"),
        ("What was capex?", "C Z", "abs(-200)"),
        ("How much interest did it pay, in billions?", "D Z / 1000", "abs(-310)/1000"),
        ("How much did it spend on capital expenditures?", "abs(C Z)", "abs(-200)"),
        ("By how much did capital expenditures increase?", "C Z - C Y", "abs(-200)-abs(-150)"),
        ("What was capex as a percentage of sales?", "C Z / A Z", "abs(-200)/4000"),
        ("What was capex as a percentage of sales?", "-(C Z / A Z)", "-(-200/4000)"),
        ("What was the percent change in capex?", "(C Z - C Y) / C Y", "(-200-(-150))/(-150)"),
        ("What was free cash flow?", "B Z - C Z", "900-abs(-200)"),
        ("What was free cash flow?", "B Z + C Z", "900+(-200)"),
        ("What was operating cash flow excluding interest?", "B Z - D Z", "900-(-310)"),
        ("What was the net margin?", "E Z / A Z", "-40/4000"),
    ],
)
def test_outflow_is_a_magnitude_only_if_the_question_means_that(question, formula, expected_output):
    assert TASK.parse(Query(question, CASH_FLOWS), formula).output == expected_output


@pytest.mark.parametrize("seed", range(20))
def test_scale_factors_of_the_model_do_not_change_the_value(seed):
    random = Random(seed)
    operands = random.sample(["A Z", "A Y", "B Z", "1.2", "950", "1910000"], 3)
    template = random.choice(["{} + {} - {}", "({} - {}) / ({})", "average({}, {}, {})"])
    query = Query(f"What was it{random.choice(['', ', in billions', ', in thousands'])}?", RESULTS)
    factors = random.choices(["", " * 1000", " / 1000", " / 1000000"], k=4)
    scaled_formula = f"({template.format(*map(str.__add__, operands, factors))}){factors[3]}"
    result = TASK.parse(query, scaled_formula)
    assert result.value == TASK.parse(query, template.format(*operands)).value
    assert result.value == evaluate_formula(parse_formula(result.output))
