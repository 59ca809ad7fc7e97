"""Convert HTML to plain text, with tables as pipe-delimited rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import InputError
from .boxes import FIGURE_PATTERN, LIST_MARKER, Box, Line
from .fixed_width import convert_fixed_width
from .html_styles import has_page_break, parse_indent
from .limits import check_text_length
from .notation import PAGE_BREAK
from .table_layout import check_table_size, format_tables

MAX_SPAN = 100
SPACE_WIDTH = 2.5
"""In points."""
MAX_TAGS = 2_000_000
MAX_DEPTH = 10_000
MAX_FOOTNOTE_MARK_CHUNKS = 20
"""A superscript element that emitted more text chunks than this is not checked for being a footnote mark."""

_HIDDEN_STYLE = re.compile(r"display:\s*none", re.IGNORECASE)
_INVISIBLE_STYLE = re.compile(r"visibility:\s*hidden", re.IGNORECASE)
_DETACHED_MARKER = re.compile(rf"^({LIST_MARKER.pattern})\n+(?=[^|\n])", re.MULTILINE)
"""A bullet or a footnote number that has a cell of its own in a layout table."""
_PREFORMATTED_STYLE = re.compile(r"white-space:\s*pre\s*(;|$)", re.IGNORECASE)
_SUPERSCRIPT_STYLE = re.compile(r"vertical-align:\s*(super|top)|(?<!-)top:\s*-", re.IGNORECASE)
_FOOTNOTE_MARK = re.compile(r"\s*(\(\w{1,2}\)|[0-9]{1,2}|\*+|,)*\s*")
_HIDDEN_TAGS = {"head", "script", "style", "template", "noscript"}
_INLINE_TAGS = {"span", "font"}
_BLOCK_TAGS = {
    "p",
    "div",
    "li",
    "tr",
    "table",
    "caption",
    "section",
    "hr",
    "pre",
    *(f"h{level}" for level in range(1, 7)),
}
# Placeholders that exempt preformatted spaces and tabs from whitespace collapsing.
_PROTECT_WHITESPACE = str.maketrans({" ": "\0", "\xa0": "\0", "\t": "\1"})
_RESTORE_WHITESPACE = str.maketrans("\0\1", " \t")


def convert_html(html: str) -> list[str]:
    """Return the text of each page of `html`."""
    from lxml import etree  # pyright: ignore[reportAttributeAccessIssue]

    if html.count("<") > MAX_TAGS:
        raise InputError(f"has more than {MAX_TAGS:,} HTML tags, which is the limit.")
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, target=_TextBuilder())
    pages = etree.fromstring(html.encode(errors="replace"), parser).split(PAGE_BREAK)
    return [text for text in map(_collapse_whitespace, pages) if text]


def _collapse_whitespace(text: str) -> str:
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(" ".join(line.split()) for line in text.splitlines()))
    return _DETACHED_MARKER.sub(r"\1 ", text).strip().translate(_RESTORE_WHITESPACE)


class _Element(NamedTuple):
    attributes: Mapping[str, str]
    start_index: int
    """The index of its first text chunk."""
    is_hidden: bool
    is_preformatted: bool


class _Cell(NamedTuple):
    lines: list[str]
    colspan: int
    rowspan: int
    indent: float


@dataclass
class _Table:
    rows: list[list[_Cell]] = field(default_factory=list)
    caption: str = ""
    text_before_rows: list[str] = field(default_factory=list)
    has_nested_table: bool = False
    """Whether it contains a table of figures, and so only lays out the page."""


class _TextBuilder:
    """An lxml parser target. Without a tree, libxml2 does not truncate deep documents, and limits apply early."""

    def __init__(self) -> None:
        self.chunks: list[str] = []
        self.elements = [_Element({}, 0, is_hidden=False, is_preformatted=False)]
        self.tables: list[_Table] = []
        self.character_count = 0
        self.cell_depth: int | None = None
        """The index in `elements` of the first cell of a row, until its first text."""
        self.label_indent = 0.0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self.elements) > MAX_DEPTH:
            raise InputError(f"has more than {MAX_DEPTH:,} nested HTML elements, which is the limit.")
        parent, style = self.elements[-1], attributes.get("style", "")
        is_hidden = parent.is_hidden or tag in _HIDDEN_TAGS or bool(_HIDDEN_STYLE.search(style))
        is_hidden = is_hidden or (tag in _INLINE_TAGS and bool(_INVISIBLE_STYLE.search(style)))
        is_preformatted = parent.is_preformatted or tag == "pre" or bool(_PREFORMATTED_STYLE.search(style))
        self.elements.append(_Element(attributes, len(self.chunks), is_hidden, is_preformatted))
        if is_hidden:
            return
        if tag == "table":
            self.tables.append(_Table())
        elif tag == "tr" and self.tables:
            self.tables[-1].rows.append([])
            self.cell_depth = None
        elif tag in ("td", "th") and self.tables and self.tables[-1].rows:
            is_first = not any(cell.lines for cell in self.tables[-1].rows[-1][:MAX_SPAN])
            self.cell_depth, self.label_indent = len(self.elements) - 1 if is_first else None, 0
        elif tag in _INLINE_TAGS and parse_indent(style) >= SPACE_WIDTH:
            self.chunks.append(" ")
        if has_page_break(style, "before"):
            self.chunks.append(PAGE_BREAK)
        self._append_separator(tag)

    def data(self, text: str) -> None:
        if self.elements[-1].is_hidden:
            return
        text = text.replace("\u200b", "")
        self.character_count += sum(map(len, text.split()))
        check_text_length(self.character_count)
        if self.tables and not self.tables[-1].rows:
            self.tables[-1].text_before_rows.append(text)
        is_preformatted = self.elements[-1].is_preformatted
        if self.cell_depth is not None:
            self._measure_indent(text, is_preformatted)
        self.chunks.append(text.translate(_PROTECT_WHITESPACE) if is_preformatted else re.sub(r"\s+", " ", text))

    def _measure_indent(self, text: str, is_preformatted: bool) -> None:
        spaces = text[: len(text) - len(text.lstrip())]
        self.label_indent += SPACE_WIDTH * len(spaces if is_preformatted else re.sub("[ \t\r\n]", "", spaces))
        if text.strip():
            styles = (element.attributes.get("style", "") for element in self.elements[self.cell_depth :])
            self.label_indent += sum(map(parse_indent, styles))
            self.cell_depth = None

    def end(self, tag: str) -> None:
        element = self.elements.pop()
        if element.is_hidden:
            return
        table = self.tables[-1] if self.tables and not self.tables[-1].has_nested_table else None
        if tag == "table":
            self.tables.pop()
            text = table and _format_html_table(table)
            if text:
                self.chunks[element.start_index :] = ["\n\n", text.translate(_PROTECT_WHITESPACE)]
            if self.tables and (text or not table):
                self.tables[-1].has_nested_table = True
        elif table and tag == "caption":
            table.caption = "".join(self.chunks[element.start_index :])
        elif table and table.rows and tag in ("td", "th"):
            lines = "".join(self.chunks[element.start_index :]).translate(_RESTORE_WHITESPACE).splitlines()
            colspan, rowspan = (_parse_span(element.attributes.get(name, "")) for name in ("colspan", "rowspan"))
            lines = [" ".join(line.split()) for line in lines if line.strip()]
            table.rows[-1].append(_Cell(lines, colspan, rowspan, self.label_indent))
        elif self._is_footnote_mark(tag, element):  # It would be appended to the preceding number.
            del self.chunks[element.start_index :]
        if tag != "br":
            self._append_separator(tag)
        if has_page_break(element.attributes.get("style", ""), "after"):
            self.chunks.append(PAGE_BREAK)

    def close(self) -> str:
        return "".join(self.chunks)

    def _append_separator(self, tag: str) -> None:
        if tag in _BLOCK_TAGS:
            self.chunks.append("\n\n")
        elif tag in ("td", "th", "br"):
            self.chunks.append("\n" if tag == "br" else " ")

    def _is_footnote_mark(self, tag: str, element: _Element) -> bool:
        is_superscript = tag == "sup" or (
            tag in _INLINE_TAGS and _SUPERSCRIPT_STYLE.search(element.attributes.get("style", ""))
        )
        if not is_superscript or len(self.chunks) - element.start_index > MAX_FOOTNOTE_MARK_CHUNKS:
            return False
        return bool(
            _FOOTNOTE_MARK.fullmatch("".join(self.chunks[element.start_index :]).translate(_RESTORE_WHITESPACE))
        )


def _format_html_table(table: _Table) -> str | None:
    if not table.rows:  # Plain-text filings wrap space-aligned columns in <TABLE>.
        return "\n\n".join(convert_fixed_width("".join(table.text_before_rows)))
    text = format_tables(_compute_lines(table.rows))
    return text and f"{table.caption.strip()}\n\n{text}"


def _compute_lines(rows: list[list[_Cell]]) -> list[Line]:
    """Resolve `colspan` and `rowspan`. A cell that spans rows of figures is repeated in each."""
    lines: list[Line] = []
    row_spans: dict[int, tuple[_Cell, int]] = {}  # By start column: the cell, and the row index at which it ends.
    for row_index, row in enumerate(rows):
        row_spans = {start: span for start, span in row_spans.items() if span[1] > row_index}
        check_table_size(len(rows), len(row_spans))
        has_figures = any(map(_count_figures, row))
        cells = {start: cell for start, (cell, _) in row_spans.items() if has_figures}
        column = 0
        for cell in row:
            while column in row_spans:
                column += row_spans[column][0].colspan
            cells[column] = cell
            if cell.rowspan > 1:
                row_spans[column] = (cell, row_index + cell.rowspan)
            column += cell.colspan
        indent = next((cell.indent for cell in row if cell.lines), 0)
        lines += [Line(boxes, indent) for boxes in _split_stacked_rows(dict(sorted(cells.items())))]
    return lines


def _count_figures(cell: _Cell) -> int:
    """Count the lines that are figures. A bare (1) on the line below a figure is its footnote mark."""
    lines = cell.lines[:1] if len(cell.lines) == 2 and re.fullmatch(r"\([0-9]\)", cell.lines[1]) else cell.lines
    return sum(bool(FIGURE_PATTERN.fullmatch(line)) for line in lines)


def _split_stacked_rows(cells: dict[int, _Cell]) -> list[list[Box]]:
    """Cells with one figure per line contain several rows. A cell with another line count is repeated in each."""
    row_count = max((len(cell.lines) for cell in cells.values() if _count_figures(cell) > 1), default=1)
    check_table_size(row_count, len(cells) if row_count > 1 else 1)
    return [
        [
            Box(
                cell.lines[index] if len(cell.lines) == row_count else " ".join(cell.lines), start, start + cell.colspan
            )
            for start, cell in cells.items()
        ]
        for index in range(row_count)
    ]


def _parse_span(value: str) -> int:
    return min(int(value), MAX_SPAN) if re.fullmatch("[1-9][0-9]{0,5}", value) else 1
