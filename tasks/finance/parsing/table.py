"""Build a table with one header row and distinct row labels from a grid of raw cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, takewhile

from .column_paths import complete_column_paths
from .normalization import DIGITS, is_amount, normalize_cell, normalize_report_text, parse_cell_number
from .number_formats import NumberFormat, is_raw_amount
from .outline import TableContext
from .row_paths import build_row_paths
from .table_detection import RawCell, RawGrid

MAX_CAPTION_LENGTH = 100
MAX_HEADER_ROWS = 3
"""If more leading rows than this have no amounts, they are data, unless they have no labels."""

_NOTE_HEADING = re.compile(r"(foot)?notes?|refs?\.?|references?|note (no|ref)\.?", re.IGNORECASE)
_SUFFIX_SYMBOLS = (")", "%", ")%")
_SYMBOLS = ("$", "€", "£", *_SUFFIX_SYMBOLS)

Row = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """Normalized cells in rows of equal width. The first cell of a row is its label.

    A prompt shows `caption`, `header` and `rows`. Only `build_table` sets the other fields.
    """

    caption: str
    header: Row
    rows: tuple[Row, ...]
    raw_header: Row = field(default=(), compare=False, repr=False)
    raw_rows: tuple[tuple[RawCell, ...], ...] = field(default=(), compare=False, repr=False)
    unit_notes: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The text that may state the unit of all cells, nearest first."""
    title: str = field(default="", compare=False, repr=False)
    """The heading above the table and the sentence that introduces it."""
    column_paths: Row = field(default=(), compare=False, repr=False)
    """For each column of `header`, its complete heading: period length, date and segment."""
    row_paths: tuple[Row, ...] = field(default=(), compare=False, repr=False)
    """For each row, the section headings that are in force, outermost first, then its own label."""
    row_pages: tuple[int | None, ...] = field(default=(), compare=False, repr=False)
    """For each row, its 1-based page index, or None if the document has no pages."""

    @property
    def grid(self) -> tuple[Row, ...]:
        """The header, followed by the rows."""
        return (self.header, *self.rows)

    @cached_property
    def sections(self) -> list[str]:
        """The section heading of each row."""
        return _find_sections(self.rows)


def build_table(grid: RawGrid, context: TableContext) -> Table:
    """Build a table from `grid`. `context` supplies the caption if the grid does not start with title rows."""
    raw_rows, rows = _normalize_grid(grid)
    title_rows = list(takewhile(lambda row: not any(row[1:]), rows[:-1]))
    title = " ".join(row[0] for row in title_rows)
    title_indents = [row[0].indent for row in raw_rows[: len(title_rows)]]
    raw_rows, rows = raw_rows[len(title_rows) :], rows[len(title_rows) :]
    header_row_count = _count_header_rows(rows)
    headings = _merge_header_rows(rows[:header_row_count], width=len(rows[0]))
    header = _factor_common_prefix(headings)
    raw_header = tuple(" ".join(row[index].text for row in raw_rows[:header_row_count]) for index in range(len(header)))
    raw_rows, rows = raw_rows[header_row_count:], rows[header_row_count:]
    rows = list(zip(*map(_fill_addend_percent_signs, zip(*rows, strict=True)), strict=True))
    if _has_group_column(rows):
        groups = _forward_fill(row[0] for row in rows)
        rows = [(f"{group} {row[1]}".strip(), *row[2:]) for group, row in zip(groups, rows, strict=True)]
        header, headings = ((" ".join(row[:2]).strip(), *row[2:]) for row in (header, headings))
        raw_header, raw_rows = raw_header[1:], [row[1:] for row in raw_rows]
    labels = _qualify_labels(rows)
    entries = [(row[0], raw[0].indent, any(row[1:])) for row, raw in zip(rows, raw_rows, strict=True)]
    # Without a header, the last title row may be the heading of the first section.
    first_section = [(title_rows[-1][0], title_indents[-1], False)] if title_rows and not header_row_count else []
    row_paths = build_row_paths(first_section + entries)[len(first_section) :]
    full_title = context.build_title(title)
    return Table(
        caption=(_truncate_caption(title) or _truncate_caption(context.caption)).rstrip(":."),
        header=header,
        rows=tuple((label, *rows[index][1:]) for index, label in labels.items()),
        raw_header=raw_header,
        raw_rows=tuple(raw_rows[index] for index in labels),
        unit_notes=(header[0], title, *context.unit_notes),
        title=full_title,
        column_paths=complete_column_paths(headings, list(labels.values()), (title, *context.period_notes)),
        row_paths=tuple(row_paths[index] for index in labels),
        row_pages=tuple(raw_rows[index][0].page for index in labels),
    )


def _truncate_caption(text: str) -> str:
    """Keep the last words of `text`, up to `MAX_CAPTION_LENGTH` characters."""
    return text if len(text) <= MAX_CAPTION_LENGTH else text[-MAX_CAPTION_LENGTH:].partition(" ")[2]


def _forward_fill(cells: Iterable[str]) -> list[str]:
    return list(accumulate(cells, lambda previous, cell: cell or previous))


def _normalize_grid(grid: RawGrid) -> tuple[list[tuple[RawCell, ...]], list[Row]]:
    """Return the raw and the normalized cells, in rows of equal width and without empty columns."""
    if any(cell.text in _SYMBOLS for row in grid[1:] for cell in row) and len(set(map(len, grid))) > 1:
        grid = [_merge_symbol_cells(row) for row in grid]
    width = max(map(len, grid))
    if len(grid[0]) == width - 1 > 1 and not any(is_raw_amount(cell.text) for cell in grid[0]):
        grid = [[RawCell(""), *grid[0]], *grid[1:]]  # The header was saved without its empty corner cell.
    labels, *columns = map(list, zip(*(row + [RawCell("")] * (width - len(row)) for row in grid), strict=True))
    # In a column of note references, 2,4 is not a number.
    amount_columns = [
        column for column in columns if not any(_NOTE_HEADING.fullmatch(cell.text) for cell in column[:MAX_HEADER_ROWS])
    ]
    number_format = NumberFormat.from_cells([cell.text for column in amount_columns for cell in column])
    normalized_columns = [[normalize_report_text(cell.text).strip("*") for cell in labels]]
    for column in columns:
        texts = [cell.text for cell in column]
        if any(column is other for other in amount_columns):
            for index, label in enumerate(labels):
                texts[index], is_ambiguous = number_format.standardize_digits(texts[index], f"{label.text} {texts[0]}")
                if is_ambiguous:
                    column[index] = column[index]._replace(is_ambiguous=True)
        normalized_columns.append(list(map(normalize_cell, texts)))
    pairs = [pair for pair in zip([labels, *columns], normalized_columns, strict=True) if any(pair[1])]
    if not pairs:
        return [(RawCell(""),)], [("",)]
    return list(zip(*(raw for raw, _ in pairs), strict=True)), list(zip(*(texts for _, texts in pairs), strict=True))


def _merge_symbol_cells(row: list[RawCell]) -> list[RawCell]:
    """A row pasted from a filing has separate cells for currency signs, closing parentheses and spacers."""
    cells = row[:1]
    for cell in row[1:]:
        if cell.text in _SUFFIX_SYMBOLS:
            cells[-1] = cells[-1]._replace(text=cells[-1].text + cell.text)
        elif cell.text and cell.text not in _SYMBOLS:
            cells.append(cell)
    return cells


def _count_header_rows(rows: list[Row]) -> int:
    text_rows = list(takewhile(lambda row: any(row[1:]) and not any(map(is_amount, row[1:])), rows))
    is_labeled = sum(bool(row[0]) for row in text_rows) >= MAX_HEADER_ROWS
    is_text_table = len(text_rows) == len(rows) or (len(text_rows) > MAX_HEADER_ROWS and is_labeled)
    return 1 if is_text_table else len(text_rows)


def _merge_header_rows(rows: list[Row], width: int) -> Row:
    rows = [_expand_spanning_headings(row, rows[:index], rows[index + 1 :]) for index, row in enumerate(rows)]
    return tuple(" ".join(filter(None, (row[index] for row in rows))) for index in range(width))


def _expand_spanning_headings(row: Row, rows_above: list[Row], rows_below: list[Row]) -> Row:
    """Copy a heading that spans columns to each of them. Move one that spans the whole table to the corner cell."""
    headings, width = [cell for cell in row[1:] if cell], len(row) - 1
    other_rows = [other[1:] for other in (*rows_below, *rows_above)]
    if len(headings) == width or not any(map(all, other_rows)):
        return row
    has_distinct_columns = len(set(zip(*other_rows, strict=True))) == width
    if len(headings) == 1 and has_distinct_columns and (rows_below or headings[0].startswith("(")):
        return (f"{row[0]} {headings[0]}".strip(), *[""] * width)
    if not any(len(set(other[1:])) < width for other in rows_below):
        return row  # The columns are distinct without it, so it may be the first line of one column's heading.
    span = width // len(headings)
    if width % len(headings) == 0 and all(any(row[start : start + span]) for start in range(1, width + 1, span)):
        return (row[0], *(heading for heading in headings for _ in range(span)))
    return (row[0], *_forward_fill(row[1:]))


def _factor_common_prefix(header: Row) -> Row:
    """Move a prefix of two or more words that all column headings share to the corner cell."""
    headings = [heading.split() for heading in header[1:]]
    length = 0
    while len(headings) > 1 and all(
        len(words) > length + 1 and words[length] == headings[0][length] for words in headings
    ):
        length += 1
    if length < 2:
        return header
    prefix = " ".join(headings[0][:length])
    corner = header[0] if prefix in header[0] else f"{header[0]} {prefix}".strip()
    return (corner, *(" ".join(words[length:]) for words in headings))


def _fill_addend_percent_signs(column: tuple[str, ...]) -> tuple[str, ...]:
    """Reports print % on the first row and the total only. If `column` sums to its total, add % to the other rows."""
    numbers = [number for number in map(parse_cell_number, column) if number]
    if len(numbers) < 3 or not (numbers[0].text.endswith("%") and numbers[-1].text.endswith("%")):
        return column
    *addends, total = (float(number.text.rstrip("%")) for number in numbers)
    if abs(sum(addends) - total) > 0.01 * abs(total):
        return column
    return tuple(f"{cell}%" if re.fullmatch(rf"-?{DIGITS}", cell) else cell for cell in column)


def _has_group_column(rows: list[Row]) -> bool:
    """Return whether the first two columns form a composite row label, such as a region and an item."""
    if not rows or not rows[0][0] or not all(len(row) > 2 and any(map(is_amount, row[2:])) for row in rows):
        return False
    groups, items = _forward_fill(row[0] for row in rows), [row[1] for row in rows]
    is_repeated = len(set(groups)) < len(rows) and len(set(items)) < len(rows)
    is_unique = len(set(zip(groups, items, strict=True))) == len(rows)
    return is_repeated and is_unique and all(re.fullmatch(r"[^0-9]*[^\W\d][^0-9]*", item) for item in items)


def _find_sections(rows: Sequence[Row]) -> list[str]:
    """Return for each row the label of the nearest row without values at or above it."""
    return _forward_fill("" if any(row[1:]) else row[0] for row in rows)


def _qualify_labels(rows: list[Row]) -> dict[int, str]:
    """Return the labels by row index. A label that occurs in several sections is prefixed with its section's heading.

    A heading that thereby prefixes all of its rows is dropped, so that no model references its empty cells.
    """
    sections = _find_sections(rows)
    pairs = {(section, row[0]) for section, row in zip(sections, rows, strict=True) if section and any(row[1:])}
    section_counts = Counter(label for _, label in pairs if label)
    prefixes = {section for section, label in pairs if section_counts[label] > 1}
    redundant = prefixes - {section for section, label in pairs if section_counts[label] <= 1}
    return {
        index: f"{section.rstrip(':')} {row[0]}" if section and any(row[1:]) and section_counts[row[0]] > 1 else row[0]
        for index, (section, row) in enumerate(zip(sections, rows, strict=True))
        if any(row[1:]) or row[0] not in redundant
    }
