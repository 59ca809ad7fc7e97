"""The notation of dates and tables in the text of a document."""

import re
from collections.abc import Iterable, Sequence

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*(?:ary|ch|il|ust|ber)|e|y|t)?\.?"
"""A pattern for a lower-case month name, in full or abbreviated."""
YEAR = re.compile(r"(?<![0-9.$])(?:19[7-9][0-9]|20[0-9][0-9])(?![0-9%]|\.[0-9])")
"""Matches a year from 1970 to 2099 that is neither a dollar amount, a percentage nor inside a longer number."""
SCALE_STATEMENT = re.compile(
    r"(?=[($€£]|\b[itmb])"  # The first character of every alternative. Checking it once halves the search time.
    r"(?:(?:\bin |\(|[$€£] ?)(?:thousands|[mb]illions)\b|\bin (?:thousand|[mb]illion)\b"
    r"|\b(?:thousands|[mb]illions) of (?:u\.?s\.? )?(?:dollars|euros)"
    r"|^(?:thousands|[mb]illions)\b|[($€£] ?'?000'?s?\b)",
    re.IGNORECASE,
)
"""Matches a statement of the scale of several amounts, such as "in millions", but not "$5 million"."""
STATEMENT_TITLE = re.compile(
    r"\bstatements? of (?!position)|\bbalance sheets?(?: \(|$)|\b(?:income|cash flows?) statements?(?: \(|$)",
    re.IGNORECASE,
)
"""Matches the name of a financial statement."""
PAGE_BREAK = "\f"
"""It follows each page in the text of a document that has pages."""


def format_grid(rows: Iterable[Sequence[str]]) -> str:
    """Format `rows` as lines of pipe-delimited cells, without padding."""
    return "\n".join(f"|{'|'.join(row)}|" for row in rows)
