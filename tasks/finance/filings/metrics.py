"""The ratios and measures that analysts ask for by name, as formulas over the lines of the primary statements."""

import re
from typing import Literal, NamedTuple

from .glossary import BALANCE_SHEET, CASH_FLOW_STATEMENT, INCOME_STATEMENT


class Line(NamedTuple):
    """A line of a financial statement."""

    labels: tuple[str, ...]
    """Its usual labels, best first."""
    statement: str
    sign: Literal["printed", "magnitude", "expense"] = "printed"
    """An `expense` is negated if the statement prints it as a deduction. It can be negative, as a tax benefit is."""
    is_optional: bool = False
    """Whether a company may have none of it."""
    is_sum: bool = False
    """Whether it is the sum of all lines of the statement that contain one of the labels."""


class Definition(NamedTuple):
    formula: str
    """An expression over `days` and the keys of `LINES`. `opening_x` is `x` at the start of the period."""
    condition: str = ""
    """A pattern that the question must match."""


class Metric(NamedTuple):
    name: str
    pattern: str
    definitions: tuple[Definition, ...]
    """The first one whose lines the document has applies."""
    is_percentage: bool = True


LINES = {
    "revenue": Line(("total revenue", "total operating revenue", "total revenue and other income"), INCOME_STATEMENT),
    "cogs": Line(("total cost of sales",), INCOME_STATEMENT, "magnitude"),
    "gross": Line(("gross profit", "gross margin"), INCOME_STATEMENT),
    "operating": Line(("operating income",), INCOME_STATEMENT),
    "interest": Line(("interest expense", "interest and debt expense"), INCOME_STATEMENT, "magnitude"),
    "pretax": Line(("income before income taxes",), INCOME_STATEMENT),
    "tax": Line(("total provision for income taxes", "total income taxes"), INCOME_STATEMENT, "expense"),
    "net": Line(("net income", "net income attributable to"), INCOME_STATEMENT),
    "cash": Line(("cash and cash equivalents",), BALANCE_SHEET),
    "securities": Line(("short-term investments", "current marketable securities"), BALANCE_SHEET, is_optional=True),
    "receivables": Line(("accounts receivable",), BALANCE_SHEET),
    "inventory": Line(("total inventories",), BALANCE_SHEET),
    "current_assets": Line(("total current assets",), BALANCE_SHEET),
    "property": Line(("property and equipment, net",), BALANCE_SHEET),
    "assets": Line(("total assets",), BALANCE_SHEET),
    "payables": Line(("accounts payable",), BALANCE_SHEET),
    "current_liabilities": Line(("total current liabilities",), BALANCE_SHEET),
    "liabilities": Line(("total liabilities",), BALANCE_SHEET),
    "debt": Line(("debt", "commercial paper", "senior notes"), BALANCE_SHEET, is_sum=True),
    "equity": Line(("total stockholders' equity",), BALANCE_SHEET),
    "cfo": Line(("net cash provided by operating activities",), CASH_FLOW_STATEMENT),
    "capex": Line(("capital expenditures",), CASH_FLOW_STATEMENT, "magnitude"),
    "depreciation": Line(("depreciation and amortization",), CASH_FLOW_STATEMENT, "magnitude"),
    "dividends": Line(("dividends paid",), CASH_FLOW_STATEMENT, "magnitude"),
}


def _define(*formulas: str) -> tuple[Definition, ...]:
    return tuple(map(Definition, formulas))


def _define_with_balance(template: str, balance: str) -> tuple[Definition, ...]:
    """Use the average balance, unless the question names the closing one or the document has no opening one."""
    return (
        Definition(template.format(balance), r"(?:year|period|quarter)[- ]end\b|\b(?:ending|closing|end[- ]of)\b"),
        Definition(template.format(f"(({balance} + opening_{balance}) / 2)")),
        Definition(template.format(balance), r"^(?!.*\baverage\b)"),
    )


def _divide_by_balance(flow: str, balance: str) -> tuple[Definition, ...]:
    return _define_with_balance(f"{flow} / {{}}", balance)


def _count_days(balance: str, flow: str) -> tuple[Definition, ...]:
    return _define_with_balance(f"{{}} / {flow} * days", balance)


METRICS = [
    Metric("gross margin", r"gross (?:profit )?margin", _define("gross / revenue", "(revenue - cogs) / revenue")),
    Metric("operating cash flow margin", r"(?:operating cash flow|ocf) margin", _define("cfo / revenue")),
    Metric("operating margin", r"(?:operating|ebit) (?:profit |income )?margin", _define("operating / revenue")),
    Metric("ebitda margin", r"ebitda margin", _define("(operating + depreciation) / revenue")),
    Metric("pretax margin", r"pre-?tax (?:profit |income )?margin", _define("pretax / revenue")),
    Metric("free cash flow margin", r"(?:free cash flow|fcf) margin", _define("(cfo - capex) / revenue")),
    Metric("net margin", r"(?:net (?:profit |income |earnings )?|profit )margin", _define("net / revenue")),
    Metric("effective tax rate", r"(?:effective )?(?<!statutory )(?:income )?tax rate|etr", _define("tax / pretax")),
    Metric("return on assets", r"return on (?:average )?(?:total )?assets|roa", _divide_by_balance("net", "assets")),
    Metric(
        "return on equity",
        r"return on (?:average )?(?:(?:share|stock)holders'? )?equity|roe",
        _divide_by_balance("net", "equity"),
    ),
    Metric("payout ratio", r"(?:dividend )?payout ratio", _define("dividends / net")),
    Metric("capital intensity", r"cap(?:ital|ex) intensity", _define("capex / revenue")),
    *(
        Metric(name, pattern, definitions, is_percentage=False)
        for name, pattern, definitions in [
            ("current ratio", r"(?:current|working capital) ratio", _define("current_assets / current_liabilities")),
            (
                "quick ratio",
                r"(?:quick|acid[- ]test) ratio",
                (
                    Definition("(current_assets - inventory) / current_liabilities", r"\binventor"),
                    Definition(
                        "(cash + receivables) / current_liabilities", r"\bonly cash(?: and| plus|,) receivables"
                    ),
                    Definition("(cash + securities + receivables) / current_liabilities"),
                ),
            ),
            ("cash ratio", r"cash ratio", _define("(cash + securities) / current_liabilities")),
            ("operating cash flow ratio", r"operating cash flow ratio", _define("cfo / current_liabilities")),
            (
                "interest coverage",
                r"interest cover(?:age)?(?: ratio)?|times interest earned",
                _define("operating / interest"),
            ),
            ("fixed asset turnover", r"fixed asset turnover(?: ratio)?", _divide_by_balance("revenue", "property")),
            ("asset turnover", r"assets? turnover(?: ratio)?", _divide_by_balance("revenue", "assets")),
            ("inventory turnover", r"inventory turn(?:over|s)(?: ratio)?", _divide_by_balance("cogs", "inventory")),
            ("receivables turnover", r"receivables? turnover(?: ratio)?", _divide_by_balance("revenue", "receivables")),
            ("days sales outstanding", r"days (?:of )?sales outstanding|dso", _count_days("receivables", "revenue")),
            (
                "days inventory outstanding",
                r"days (?:of )?inventory(?: outstanding)?|dio",
                _count_days("inventory", "cogs"),
            ),
            ("days payable outstanding", r"days payables?(?: outstanding)?|dpo", _count_days("payables", "cogs")),
            (
                "debt to equity",
                r"(?<!term )(?:total )?debt[- ]to[- ](?:total )?(?:(?:share|stock)holders'? )?equity(?: ratio)?|d/e",
                _define("debt / equity"),
            ),
            (
                "debt to assets",
                r"(?<!term )(?:total )?debt[- ]to[- ](?:total )?assets(?: ratio)?",
                _define("debt / assets"),
            ),
            ("net debt", r"net debt", _define("debt - cash")),
            ("total debt", r"total debt", _define("debt")),
            ("working capital", r"(?:net )?working capital", _define("current_assets - current_liabilities")),
            ("free cash flow", r"free cash flows?|fcf", _define("cfo - capex")),
            ("ebitda", r"ebitda", _define("operating + depreciation")),
            ("gross profit", r"gross profit", _define("revenue - cogs")),
        ]
    ),
]

_METRIC_GROUPS = "|".join(f"({metric.pattern})" for metric in METRICS)
_PATTERN = re.compile(rf"\b(?:{_METRIC_GROUPS})\b")


def find_metric(question: str) -> tuple[Metric, str] | None:
    """Return the first metric that the normalized `question` names, and the words that name it."""
    match = _PATTERN.search(question)
    return (METRICS[(match.lastindex or 1) - 1], match[0]) if match else None
