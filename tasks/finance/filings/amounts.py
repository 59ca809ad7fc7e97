"""Give each amount of a table a period, and a description without that period."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ....utils.caching import cache_short_texts
from ..parsing.normalization import is_amount
from ..parsing.table import Table
from ..tagged_context import TableCell
from .periods import FiscalCalendar, Mark, Period, expand_abbreviations, find_marks, remove_marks

_FOOTNOTE_OR_UNIT = re.compile(
    r"\((?:[a-z0-9]|notes? [^)]*|unaudited|audited)\)|\([^()]*\b(?:millions|thousands|billions)\b[^()]*\)"
    r"|(?:(?:dollars?|amounts?|shares|and|\$) ?)*\bin (?:millions|thousands|billions)\b.*|\bunaudited\b|\*"
)
_DANGLING_WORDS = re.compile(
    r"(?:\b(?:as of|at|for|the|of|and|ended|fiscal|(?<!the )(?<![0-9] )years?)\b|[\s,:;-])+$|^[\s,:;-]+"
)
_PERIOD_PREPOSITION = re.compile(r"\b(?:as of(?: and)?|for the)\b")
_QUALIFYING_YEAR = re.compile(r"\b(?:due|notes?|plan|program|bonds?|debentures?|facility|loan|series|act|expir\w+)\b")


class Description(NamedTuple):
    """What the amounts of a series measure, without their periods."""

    title: str
    sections: tuple[str, ...]
    label: str
    column: str


@cache_short_texts(max_count=4_096)
def parse_heading(text: str) -> tuple[str, tuple[Mark, ...]]:
    """Return `text` without its periods, units and footnote marks, and the marks of its periods."""
    text = expand_abbreviations(text)
    marks = find_marks(text)
    return _clean_text(_PERIOD_PREPOSITION.sub("", remove_marks(text, marks))), tuple(marks)


@cache_short_texts(max_count=16_384)
def _clean_text(text: str) -> str:
    return _DANGLING_WORDS.sub("", " ".join(_FOOTNOTE_OR_UNIT.sub(" ", text).split()))


def iter_amounts(table: Table, calendar: FiscalCalendar) -> Iterator[tuple[Description, Period | None, TableCell]]:
    title, title_marks = parse_heading(table.title)
    columns = [parse_heading(path) for path in table.column_paths[1:]]
    column_periods = [calendar.resolve_marks(marks) for _, marks in columns]
    has_period_columns = len(set(filter(None, column_periods))) > 1
    row_periods = [None] * len(table.rows) if has_period_columns else _find_row_periods(table, calendar)
    is_title_length_unique = len({mark.length for mark in title_marks if mark.length}) == 1
    has_one_year = len({mark.year for mark in title_marks if mark.year}) == 1
    title_period = calendar.resolve_marks(title_marks) if has_one_year else None
    names = [
        _name_column(table, index, name, has_period_columns and not period)
        for index, ((name, _), period) in enumerate(zip(columns, column_periods, strict=True), 1)
    ]
    for row_index, (path, row_period) in enumerate(zip(table.row_paths, row_periods, strict=True)):
        *sections, label = (parse_heading(text)[0] if row_period else _clean_text(text) for text in path)
        if not label and sections:
            label = sections.pop()
        for column_index, (column, column_period) in enumerate(zip(names, column_periods, strict=True), 1):
            cell = TableCell(table, row_index, column_index)
            if not cell.is_number:
                continue
            period = row_period or column_period or title_period
            if period and not period.quarter:  # A bare year. Another heading may have its day or its length.
                marks = [*columns[column_index - 1][1], *(title_marks if is_title_length_unique else ())]
                period = calendar.resolve_marks([Mark(0, 0, period.year), *map(_remove_year, marks)])
            if period and period.year > calendar.year:  # A maturity or a forecast, as of the report's date.
                column, period = f"{column} {period.year}".strip(), None
            yield Description(title, tuple(filter(None, sections)), label, column), period, cell


def _remove_year(mark: Mark) -> Mark:
    return replace(mark, year=None, date=mark.date and mark.date._replace(year=None))


def _name_column(table: Table, index: int, name: str, lacks_period: bool) -> str:
    """Distinguish a column of percentages or of changes from the amounts under the same heading."""
    if lacks_period and not name:
        name = "change"
    rows = [row[1:] for row in table.rows if row[index].endswith("%")]
    has_amounts_beside = any(is_amount(text) and not text.endswith("%") for row in rows[:1] for text in row)
    return f"{name} %".strip() if has_amounts_beside and "%" not in name else name


def _find_row_periods(table: Table, calendar: FiscalCalendar) -> list[Period | None]:
    """In a roll-forward, a movement between two dated balances belongs to the period that the later one ends."""
    periods: list[Period | None] = []
    for path in table.row_paths:
        marks = [
            mark for text in reversed(path) if not _QUALIFYING_YEAR.search(text) for mark in parse_heading(text)[1]
        ]
        period = calendar.resolve_marks(marks)
        periods.append(
            period if period and (period.year, period.quarter or 0) <= (calendar.year, calendar.quarter) else None
        )
    balance_indices = [
        index for index, period in enumerate(periods) if period and period.quarter and any(table.rows[index][1:])
    ]
    for start, end in pairwise(balance_indices):
        (start_year, start_quarter, _), (year, quarter, _) = periods[start] or Period(0), periods[end] or Period(0)
        length = 4 * (year - start_year) + (quarter or 0) - (start_quarter or 0)
        for index in range(start + 1, end):
            periods[index] = periods[index] or (Period(year, quarter, length) if 1 <= length <= 4 else None)
    return periods
