"""Detect the tables in plain text: cells separated by tabs, pipes, semicolons, commas or aligned spaces."""

import csv
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from ....data.documents.notation import PAGE_BREAK
from ....data.documents.table_layout import check_table_size
from .normalization import normalize_cell, parse_cell_number
from .number_formats import is_raw_amount


class RawCell(NamedTuple):
    """A cell before normalization."""

    text: str
    start: int | None = None
    """The offset of `text` in the document."""
    is_ambiguous: bool = False
    """Whether its number format was guessed."""
    indent: int = 0
    """The number of spaces before `text`."""
    page: int | None = None


class ProseLine(NamedTuple):
    text: str
    page: int | None


Grid = list[list[str]]
RawGrid = list[list[RawCell]]

MAX_ROW_LENGTH = 20_000
MAX_SECTION_HEADING_LENGTH = 60
ALIGNED_SPACES = "  "

_HORIZONTAL_RULE = re.compile(r"[\s|:+=_,;-]*")
_QUOTED_FIELD = re.compile(r'(?<![^,;\t\n])"(?![,;\s])(?:[^"]|""){0,2000}+"(?=[,;\t]|\r?$)', re.MULTILINE)
_ALIGNED_CELL = re.compile(r"(?:[$€£] +)?\S+(?: \S+)*")
# For each separator, the pattern that distinguishes a row from prose. Prose has a space after a comma, unless the
# comma is inside a number, and does not end in a list of bare numbers.
_ROW_PATTERNS = {
    "\t": re.compile(r"\t"),
    "|": re.compile(r"\|"),
    ";": re.compile(r";(?! [^\W\d])(?!$)"),
    ",": re.compile(
        r",(?:(?<![0-9],)(?![\s”’]|\"\s|$)|[0-9]{4})"
        r"|^(?=[^,]*+(, [-($0-9][^ ,]*)+$)(?!.*[a-z.] [0-9]{1,2}, [0-9]{4}\W?$)"
    ),
    ALIGNED_SPACES: re.compile(r"[^\s.]  +\S"),
}


def iter_blocks(text: str) -> Iterator[ProseLine | RawGrid]:
    """Yield the lines of prose and the tables of `text`, in document order."""
    page_breaks = [match.start() for match in re.finditer(PAGE_BREAK, text)]
    text = _QUOTED_FIELD.sub(_join_field_lines, text).replace(PAGE_BREAK, " ")  # A table may continue on the next page.
    offsets = list(accumulate(map(len, text.splitlines(keepends=True)), initial=0))
    lines = list(map(_unwrap_prose_row, text.splitlines()))
    pages = [
        1 + bisect_right(page_breaks, offset + len(line) - len(line.lstrip())) if page_breaks else None
        for offset, line in zip(offsets, lines, strict=False)
    ]
    # In a paginated report, "December 31, 2024" on consecutive lines is not a CSV table.
    patterns = {key: pattern for key, pattern in _ROW_PATTERNS.items() if not page_breaks or key not in ",;"}
    # `_scan_table` has the same result from each line of a run of rules, so it is called once per run and separator.
    tried_separators: set[str] = set()
    line_index = 0
    while line_index < len(lines):
        line = lines[line_index]
        is_rule = _HORIZONTAL_RULE.fullmatch(line)
        if not is_rule:
            tried_separators.clear()
        for separator, row_pattern in patterns.items():
            if separator in tried_separators or separator not in line or not row_pattern.search(line):
                continue
            if rows := _scan_table(lines, line_index, separator):
                yield _move_labels_first(
                    [_locate_cells(row, lines[index], offsets[index], pages[index]) for index, row in rows.items()]
                )
                line_index = max(rows) + 1
                tried_separators.clear()
                break
            if is_rule:
                tried_separators.add(separator)
        else:
            yield ProseLine(line if line.strip(" ,;") else "", pages[line_index])
            line_index += 1


def _join_field_lines(field: re.Match[str]) -> str:
    """Replace the line breaks in a quoted CSV field with spaces, which keeps all offsets."""
    neighbors = field.string[max(field.start() - 1, 0) : field.start()] + field.string[field.end() : field.end() + 1]
    return re.sub("[\r\n]", " ", field[0]) if neighbors.strip("\r\n") else field[0]


def _locate_cells(row: list[str], line: str, line_offset: int, page: int | None) -> list[RawCell]:
    cells, position = [], 0
    for text in map(str.strip, row):
        start = line.find(text, position)  # A cell with an escaped character is not found.
        indent = 0 if cells else start - len(line[:start].rstrip(" \xa0"))
        cells.append(RawCell(text, None if start < 0 else line_offset + start, indent=max(indent, 0), page=page))
        position = max(position, start + len(text)) if start >= 0 else position
    return cells


def _unwrap_prose_row(line: str) -> str:
    """Remove the quotes and empty cells that a spreadsheet adds when it saves a line of prose as a CSV row."""
    if not line.endswith((",", ";")):
        return line
    cell = line.strip(",;")
    if re.fullmatch(r'"[^"]*(""[^"]*)*"', cell):
        cell = cell[1:-1].replace('""', '"')
    elif line[-1] in cell or line[-2:-1] not in ".,;":
        return line
    return cell if len(cell) > MAX_SECTION_HEADING_LENGTH or cell.endswith(".") else line


def _scan_table(lines: list[str], start: int, separator: str) -> dict[int, list[str]] | None:
    """Return the rows, by their index in `lines`, of the table that begins at index `start`, if there is one."""
    is_explicit_separator = separator in "\t|"
    row_indices: list[int] = []
    heading_indices: list[int] = []
    width = max_width = 0
    has_amounts = is_after_gap = False
    for index in range(start, len(lines)):
        line = lines[index]
        if _HORIZONTAL_RULE.fullmatch(line):
            is_after_gap = is_after_gap or not line.strip(f" {separator}")
            continue
        cells = _split_row(line, separator)
        is_sentence = line.rstrip().endswith(".")
        is_prose = separator in ",;" and (is_sentence or (row_indices and len(cells) != width))
        if len(cells) < 2 or is_prose:
            # One short line between rows, such as "Current assets:", is a section heading in the same table.
            if heading_indices or not row_indices or len(line) > MAX_SECTION_HEADING_LENGTH or is_sentence:
                break
            heading_indices, is_after_gap = [index], True
            continue
        row_has_amount = any(map(is_raw_amount, cells[1:]))
        if is_after_gap and has_amounts and not (row_has_amount and len(cells) == width):
            break
        has_amounts = has_amounts or row_has_amount
        if not has_amounts and len(row_indices) >= 8 and not is_explicit_separator:
            break
        row_indices += [*heading_indices, index]
        max_width = max(max_width, len(cells))
        check_table_size(len(row_indices), max_width)
        heading_indices, width, is_after_gap = [], len(cells), False
    if len(row_indices) < (1 if is_explicit_separator else 2):
        return None
    row_lines = [lines[index] for index in row_indices]
    if separator == ALIGNED_SPACES:
        grid = _split_aligned_rows(row_lines)
    else:
        grid = [_split_row(line, separator) or [line] for line in row_lines]
    has_number = has_amounts or any(
        parse_cell_number(normalize_cell(cell)) or re.fullmatch(r"[0-9.,]+", cell) for row in grid for cell in row[1:]
    )
    is_table = has_number or (is_explicit_separator and len(grid) > 1)
    return dict(zip(row_indices, grid, strict=True)) if is_table else None


def _move_labels_first(grid: RawGrid) -> RawGrid:
    """Move the only column of words to the front. An exported table may have it at any position."""
    if len(set(map(len, grid))) > 1 or not all(is_raw_amount(row[0].text) for row in grid[1:]):
        return grid
    label_indices = [
        index for index in range(len(grid[0])) if all(re.search(r"[^\W\d]{2}", row[index].text) for row in grid[1:])
    ]
    if len(label_indices) != 1:
        return grid
    (index,) = label_indices
    return [[row[index], *row[:index], *row[index + 1 :]] for row in grid]


def _split_row(line: str, separator: str) -> list[str]:
    if len(line) > MAX_ROW_LENGTH:
        return []
    if separator == ALIGNED_SPACES:
        return _ALIGNED_CELL.findall(line)
    if separator == "|":
        line = line.strip()
        cells = re.split(r"(?<!\\)\|", line[1:-1] if line.startswith("|") and line.endswith("|") else line)
        return [cell.replace("\\|", "|") for cell in cells]
    return next(csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True))


def _split_aligned_rows(lines: list[str]) -> Grid:
    """Split space-aligned `lines`. Each cell of a shorter row is assigned to the nearest column of the widest row."""
    rows = [list(_ALIGNED_CELL.finditer(line)) for line in lines]
    columns = max(reversed(rows), key=len)
    grid = []
    for row in rows:
        cells = [""] * len(columns)
        for index, cell in enumerate(row):
            if len(row) < len(columns):
                gaps = [min(abs(cell.start() - column.start()), abs(cell.end() - column.end())) for column in columns]
                index = gaps.index(min(gaps))
            cells[index] = f"{cells[index]} {cell[0]}".strip()
        grid.append(cells)
    return grid
