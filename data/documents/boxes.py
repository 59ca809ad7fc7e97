"""The cells of a page or an HTML table with their horizontal extents, and the classification of their text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

FIGURE_PATTERN = re.compile(
    r"(?!(19|20)[0-9]{2}\b)[-−–+($€£¥ ]*\.?[0-9][0-9,.]*(?<!,)[ )%x]*([MBK]|[mb]illion)?( ?\([a-z0-9]\)|\*+)?"
)
"""A figure is a numeric cell other than a year, with its sign, currency symbol and footnote mark."""
DASH_PATTERN = re.compile(r"[$€£¥]? ?[-−–—―]{1,3} ?%?")
CURRENCY_SYMBOLS = frozenset("$€£¥")
LIST_MARKER = re.compile(r"[•●○◦▪■·§Ø*†‡\uf000-\uf8ff]+|o|\(?[a-z0-9]{1,2}\)|[a-z0-9]{1,2}\.")

_PLACEHOLDER = re.compile(r"n\.?/?[am]\.?f?|\*+|#|[()%]+", re.IGNORECASE)
_QUANTITY = re.compile(r"(?!(19|20)[0-9]{2}\b|[0-9]+/|[1-4]q|[0-9]+ (weeks|months) end)[-−–+~<>($€£¥ ]*\.?[0-9]", re.I)
_FIGURE_SUFFIX = re.compile(r"[)%][ )%]*|\)? ?(bps|pts?|x)")
_TRAILING_MARKS = re.compile(r"(?:(?: ?\([1-9a-h]\),?){1,4}|\*{1,3})$")
_OPEN_ENDING = re.compile(
    r"([,;/&–—-]|\b(and|or|of|the|to|in|for|by|from|on|at|with|as|an?|per|before|under|less|including|excluding))$",
    re.IGNORECASE,
)

Extent = tuple[float, float]
"""The start and the stop of a horizontal interval."""


class Box(NamedTuple):
    """A cell's text and horizontal extent."""

    text: str
    start: float
    stop: float

    @property
    def center(self) -> float:
        return (self.start + self.stop) / 2


@dataclass
class Line:
    """A line of a page, or a row of an HTML table. The coordinates of the latter are column indices."""

    boxes: list[Box]
    indent: float = 0
    """The indentation of the first box's text within the box, in points."""
    top: float = 0
    bottom: float = 0
    """It is greater than `top` on a page, and equal to it in an HTML table."""
    fragments: Sequence[Box] = ()
    """`boxes`, also split at each gap that is wider than a space. Headings may be that close."""
    words: Sequence[Box] = ()
    underlines: Sequence[Extent] = ()

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def text(self) -> str:
        return " ".join(box.text for box in self.boxes)


def is_figure(box: Box) -> bool:
    return FIGURE_PATTERN.fullmatch(box.text) is not None


def is_number(box: Box) -> bool:
    """Whether `box` is a figure, or a dash that stands for zero."""
    return is_figure(box) or DASH_PATTERN.fullmatch(box.text) is not None


def is_value(box: Box) -> bool:
    """Whether `box` is a number, a placeholder such as "n/a", or a quantity such as "5 years"."""
    return is_number(box) or bool(_PLACEHOLDER.fullmatch(box.text) or _QUANTITY.match(box.text))


def has_numbers(line: Line) -> bool:
    """Whether a cell after the first is a number."""
    return any(map(is_number, line.boxes[1:]))


def measure_gap(above: Line, below: Line) -> float:
    """Return the vertical distance between two lines of a page, in line heights."""
    return (below.top - above.bottom) / max(above.height, below.height)


def has_open_ending(text: str) -> bool:
    """Whether `text` ends with a comma, a conjunction or a preposition, and so continues on the next line."""
    return _OPEN_ENDING.search(text[-12:]) is not None


def strip_footnote_marks(text: str) -> str:
    """Remove marks such as (1) or (a) from the end of a label or a heading."""
    return _TRAILING_MARKS.sub("", text) if text.endswith((")", "*")) else text


def join_boxes(first: Box, second: Box) -> Box:
    return Box(f"{first.text} {second.text}", min(first.start, second.start), max(first.stop, second.stop))


def merge_symbol_boxes(boxes: Sequence[Box]) -> list[Box]:
    """Filings use separate cells for currency symbols, `)`, `%` and list markers. A figure keeps its own extent."""
    merged: list[Box] = []
    prefix = ""
    for box in boxes:
        if box.text in CURRENCY_SYMBOLS or box.text in ("(", "$(", "($"):
            prefix += box.text
        elif merged and not prefix and _FIGURE_SUFFIX.fullmatch(box.text) and is_number(merged[-1]):
            merged[-1] = merged[-1]._replace(text=merged[-1].text + box.text.replace(" ", ""))
        elif len(merged) == 1 and LIST_MARKER.fullmatch(merged[0].text) and not prefix and not is_value(box):
            merged[0] = join_boxes(merged[0], box)
        elif box.text:
            merged.append(box._replace(text=prefix + box.text) if prefix and is_value(box) else box)
            prefix = ""
    return merged


def merge_extents(extents: Iterable[Extent], max_gap: float = 0) -> list[Extent]:
    """Return `extents` from left to right, with those that overlap or are less than `max_gap` apart merged."""
    merged: list[Extent] = []
    for start, stop in sorted(extents, key=lambda extent: extent[0]):
        if merged and start < merged[-1][1] + max_gap:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged
