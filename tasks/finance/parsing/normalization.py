"""Normalize report text to the form that the models were trained on: lower case, plain numbers, single spaces.

Any change to the output of this module changes prompts, and so invalidates the built-in adapters.
"""

import re
import unicodedata
from decimal import Decimal

from ....data.documents.notation import MONTH, YEAR
from ....utils.caching import cache_short_texts
from ....utils.formula import Number

DIGITS = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
NUMBER = re.compile(rf"(?<![0-9.]){DIGITS}%?")

_DATE_OR_REFERENCE = re.compile(
    rf"\b{MONTH} [0-9]{{1,2}}\b|\b[0-9]{{1,2}}/[0-9/]+|\b(?:note|item|page|level|tier) [0-9]+"
)
_NUMERIC_CELL = re.compile(rf"(-?{DIGITS}%?)(?: ?(?:\([a-z0-9]\)|\*+|x|years?|days|[mb]illion|thousand|bps))*")
_PUNCTUATION = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "−": "-", "–": "-", "—": "-", "|": " "})
_SUBSTITUTIONS = [
    (required_text, re.compile(pattern), replacement)
    for required_text, pattern, replacement in [
        (" ", r" (?:(?=[,;:?%)]|\.(?![0-9]))|(?<=[($€£] ))", ""),
        (",", r"(?<![0-9.,])[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])", lambda match: match[0].replace(",", "")),
        (" (", rf"(?<![0-9.])({DIGITS}%?) \(\1\)", r"\1"),  # FinQA repeats percentages and negatives: -2 (2)
        ("(", rf"([$€£])\(({DIGITS})\)", r"\1-\2"),
        (")%", rf"\(({DIGITS})\)%", r"-\1%"),
    ]
]
"""Every match of a pattern contains its `required_text`, which is much faster to search for."""
_DIGIT = re.compile("[0-9]")
_WORD = re.compile(rf"[^\W0-9_]+|{DIGITS}")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an and are as at be been by did do does for from had has have how in is it its much many of on or our s
        that the their this to was we were what which will with would percent percentage portion ratio change between
        during million billion thousand considering observed""",
    )
)


def normalize_report_text(text: str) -> str:
    """Return `text` in lower case, with ASCII punctuation, single spaces and no digit grouping."""
    if not text.isascii():
        # NFKC would append these footnote marks to the preceding number.
        text = unicodedata.normalize("NFKC", re.sub(r"[¹²³⁰-⁹]+", "", text))
    text = " ".join(text.lower().translate(_PUNCTUATION).split())
    for required_text, pattern, replacement in _SUBSTITUTIONS:
        if required_text in text:
            text = pattern.sub(replacement, text)
    return text


@cache_short_texts(max_count=1_024)
def normalize_cell(text: str) -> str:
    """Apply `normalize_report_text`, remove currency signs, and write an accounting negative (16.6) as -16.6."""
    text = re.sub(r"(?:us)?[$€£]|\*\*", "", normalize_report_text(text)).strip()
    if re.fullmatch(rf"-?{DIGITS}e[-+]?[0-9]{{1,2}}", text):  # Spreadsheets export large numbers in this notation.
        return format(Decimal(text), "f")
    return re.sub(
        rf"^\(({DIGITS}%?)\)|^- ({DIGITS})|^({DIGITS})-$|^\+({DIGITS})",
        lambda match: match[4] or f"-{match[1] or match[2] or match[3]}",
        text,
    )


@cache_short_texts(max_count=1_024)
def parse_cell_number(cell: str) -> Number | None:
    """Return the number in a normalized `cell`, ignoring units and footnote marks. A dash is zero."""
    if cell and not cell.strip("-"):
        return Number("0")
    match = _NUMERIC_CELL.fullmatch(cell)
    return Number(match[1]) if match else None


def is_amount(cell: str) -> bool:
    """Return whether a normalized `cell` is a number other than a year or a duration, which may be headings."""
    number = parse_cell_number(cell)
    return number is not None and not YEAR.fullmatch(number.text) and not re.search(r"^[0-9]+ (years?|days)", cell)


def find_amounts(sentence: str) -> list[str]:
    """Return the numbers of a normalized `sentence`, except dates and cross-references."""
    if not _DIGIT.search(sentence):
        return []
    return NUMBER.findall(YEAR.sub("", _DATE_OR_REFERENCE.sub("", sentence)))


def find_occurrences(text: str, number: Number) -> list[re.Match[str]]:
    """Return the matches in normalized `text` that have the magnitude of `number`."""
    return [match for match in NUMBER.finditer(text) if Number(match[0]).magnitude == number.magnitude]


def extract_terms(text: str) -> set[str]:
    """Return the numbers and the stemmed words of normalized `text`, without stop words."""
    return set(filter(None, map(_convert_to_term, _WORD.findall(text))))


@cache_short_texts(max_count=8_192)
def _convert_to_term(word: str) -> str | None:
    """Return None for a stop word."""
    word = word.removesuffix("s") if len(word) > 3 else word
    return None if word in _STOP_WORDS else word[:6] if word.isalpha() else word


GENERIC_TERMS = extract_terms(
    """total net average increase decrease growth grow rate value amount year period sum difference combined higher
    greater compared share balance number due related december as dollars variation"""
)
"""Terms that name a calculation rather than its subject."""


def extract_subject_terms(question: str) -> set[str]:
    """Return the alphabetic terms of a normalized `question` that are not generic."""
    return set(filter(str.isalpha, extract_terms(question) - GENERIC_TERMS))
