"""Generate unanswerable examples: questions that their document cannot answer with a number."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from random import Random

from ....data.documents.notation import YEAR
from ....data.example import NO_ANSWER, Example, Query
from ..parsing.normalization import extract_subject_terms, extract_terms, normalize_report_text
from ..retrieval import retrieve_evidence
from ..targets import NO_ANSWER_TARGET
from .question_generator import shorten_label
from .question_templates import split_lines

UNANSWERABLE_RATE = 0.1
MAX_ATTEMPTS = 5

_NON_NUMERIC_QUESTIONS = split_lines(
    """
    why did {x} change in {year}
    what caused the increase in {x}
    what were the main reasons for the decline in {x} in {year}
    what does {x} consist of
    what is included in {x}
    how is {x} calculated
    how does the company account for {x}
    explain the trend in {x}
    describe the risks related to {x}
    what is the definition of {x}
    in which year was {x} the highest
    which segment had the most {x} in {year}
    who is responsible for {x}
    where is {x} reported
    when was {x} first recognized
    what is the company's outlook for {x}
    summarize the results for {year}
    list the items in the table
    what does the company do
    who is the chief executive officer
    where is the company headquartered
    should i buy this stock
    write a short note about {x}
    translate this page into french
    hello, how are you
    what is the weather like today
    """
)


def generate_unanswerable_examples(examples: Sequence[Example], random: Random) -> Iterator[Example]:
    """Yield about one example per ten answerable `examples`, with the context and group of one of them."""
    answerable = [example for example in examples if example.gold != NO_ANSWER]
    for example in answerable:
        if random.random() >= UNANSWERABLE_RATE:
            continue
        strategy = random.choices([_ask_about_other_page, _ask_about_absent_years, _ask_non_numeric], [5, 3, 2])[0]
        attempts = (strategy(example.query, random.choice(answerable).query, random) for _ in range(MAX_ATTEMPTS))
        if question := next(filter(None, attempts), None):
            yield Example(Query(question, example.query.context), NO_ANSWER, NO_ANSWER_TARGET, example.group)


def _ask_about_other_page(query: Query, other_query: Query, random: Random) -> str | None:
    """Return the question of `other_query` with the years of `query`, so that only its subject is unanswerable."""
    question = normalize_report_text(other_query.input)
    subject_terms = extract_subject_terms(question)
    if not subject_terms:
        return None
    if len(subject_terms & _extract_context_terms(query.context)) > len(subject_terms) / 3:
        return None
    years, other_years = _find_years(query.input), _find_years(question)
    return _shift_years(question, max(years) - max(other_years)) if years and other_years else question


def _ask_about_absent_years(query: Query, other_query: Query, random: Random) -> str | None:
    years, context_years = _find_years(query.input), _find_years(query.context)
    offset = random.choice([-1, -1, 1]) * random.randint(2, 9)
    if not years or not years <= context_years or context_years & {year + offset for year in years}:
        return None
    return _shift_years(query.input, offset)


def _ask_non_numeric(query: Query, other_query: Query, random: Random) -> str | None:
    labels = [shorten_label(cell.label) for cell in retrieve_evidence(query.input, query.context).cells.values()]
    labels, years = [label for label in labels if len(label) > 5], sorted(_find_years(query.context))
    if not labels or not years:
        return None
    return random.choice(_NON_NUMERIC_QUESTIONS).format(x=random.choice(labels), year=random.choice(years))


@lru_cache(maxsize=1)
def _extract_context_terms(context: str) -> frozenset[str]:
    """Consecutive examples have the same context, which may be a whole filing."""
    return frozenset(extract_terms(normalize_report_text(context)))


def _find_years(text: str) -> set[int]:
    return set(map(int, YEAR.findall(text)))


def _shift_years(question: str, offset: int) -> str:
    return YEAR.sub(lambda year: str(int(year[0]) + offset), question)
