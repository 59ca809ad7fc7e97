"""Extract prose and tables from a PDF, from the positions of the words and rules that PDFium reports."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from ctypes import c_float
from functools import cache, partial
from itertools import pairwise, repeat

import pypdfium2 as pdfium
from pypdfium2 import raw

from ...errors import InputError
from .limits import check_text_length
from .page_layout import PageFormatter
from .page_lines import MAX_FOOTNOTE_MARK_HEIGHT, Rule, Word
from .pages import join_pages

MAX_PAGES = 1_000
MAX_RULE_THICKNESS = 2.5
"""In points."""

# PDFium replaces a hyphen at the end of a line with U+0002, and omits the line break.
_WORD = re.compile(r"[^\s\x02]+\x02?")
_HYPHENATED_WORD = re.compile(r"([^\W\d]*)\x02 ?([^\W\d]*)")
_BLANK = re.compile(r"(\. ?){4,}|[\0\u200b\ufeff\ud800-\udfff]")
"""Dot leaders, and characters that are invisible or invalid."""

Bounds = tuple[float, float, float, float]
"""The start, stop, top and bottom of a rectangle, as in a `Word`."""


def extract_pdf_text(content: bytes) -> str:
    """Return the text of all pages, with tables as pipe-delimited rows."""
    pages, length, formatter = [], 0, PageFormatter()
    try:
        with pdfium.PdfDocument(content) as document:
            if len(document) > MAX_PAGES:
                raise InputError(f"has {len(document):,} pages; the limit is {MAX_PAGES:,}.")
            for page in document:
                pages.append(_format_pdf_page(page, formatter))
                page.close()
                check_text_length(length := length + len(pages[-1]))
    except pdfium.PdfiumError as error:
        raise InputError(
            "needs a password." if error.err_code == raw.FPDF_ERR_PASSWORD else "is a damaged PDF."
        ) from None
    return _resolve_hyphens(join_pages(pages))


def _resolve_hyphens(text: str) -> str:
    """Remove a hyphen at the end of a line if `text` has the word without it elsewhere."""
    vocabulary, parts = set(re.findall(r"[^\W\d]+", text.lower())), text.split("\x02")
    for index, (before, after) in enumerate(pairwise(parts)):
        match = _HYPHENATED_WORD.search(f"{before[-30:]}\x02{after[:30]}")
        parts[index] += "" if match and all(match.groups()) and (match[1] + match[2]).lower() in vocabulary else "-"
    return "".join(parts)


def _format_pdf_page(page: pdfium.PdfPage, formatter: PageFormatter) -> str:
    """Text of each orientation is laid out separately, the most frequent first."""
    orientations = sorted(_extract_words(page.get_textpage()).items(), key=lambda item: -len(item[1]))
    return "\n\n".join(
        (PageFormatter() if index else formatter).format_page(
            words, cache(partial(_extract_rules, page, quarter_turns))
        )
        for index, (quarter_turns, words) in enumerate(orientations)
    )


def _rotate_upright(left: float, bottom: float, right: float, top: float, quarter_turns: int) -> Bounds:
    for _ in range(quarter_turns):
        left, bottom, right, top = bottom, -right, top, -left
    return left, right, -top, -bottom


def _extract_words(text_page: pdfium.PdfTextPage) -> dict[int, list[Word]]:
    """Return the words by their counterclockwise rotation in quarter turns, with the coordinates of upright text."""
    handle, rectangle = text_page.raw, raw.FS_RECTF()
    code_points = map(raw.FPDFText_GetUnicode, repeat(handle), range(text_page.count_chars()))
    characters = "".join([chr(code_point) if code_point <= 0x10FFFF else " " for code_point in code_points])
    characters = _BLANK.sub(lambda match: " " * len(match[0]), characters)  # This preserves the character indices.

    def get_bounds(index: int) -> Bounds:
        raw.FPDFText_GetLooseCharBox(handle, index, rectangle)
        return _rotate_upright(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top, quarter_turns)

    words: dict[int, list[Word]] = defaultdict(list)
    for match in _WORD.finditer(characters):
        start, stop = match.span()
        # The angle is clockwise, and independent of the page's /Rotate.
        quarter_turns = round(-raw.FPDFText_GetCharAngle(handle, start) / (math.pi / 2)) % 4
        first, last = get_bounds(start), get_bounds(stop - 1)
        if _is_same_run(match[0], first, last, max_gap=stop - start - 1.7):
            words[quarter_turns].append(_build_word(match[0], first, last))
        else:
            words[quarter_turns] += _split_word(match[0], list(map(get_bounds, range(start, stop))))
    return words


def _build_word(text: str, first: Bounds, last: Bounds) -> Word:
    return Word(text, first[0], last[1], min(first[2], last[2]), max(first[3], last[3]))


def _is_same_run(text: str, first: Bounds, last: Bounds, max_gap: float) -> bool:
    """Whether the first and last character of `text` have one size and baseline, at most `max_gap` heights apart.

    Letters may differ in size, since PDFium reports a smaller box for a ligature.
    """
    min_height, max_height = sorted((first[3] - first[2], last[3] - last[2]))
    is_same_size = min_height >= MAX_FOOTNOTE_MARK_HEIGHT * max_height or (text[0] + text[-1]).isalpha()
    is_adjacent = abs(first[3] - last[3]) < 0.3 * max_height and first[0] <= last[0] <= first[1] + max_gap * max_height
    return len(text) == 1 or (is_same_size and is_adjacent)


def _split_word(text: str, bounds: list[Bounds]) -> Iterator[Word]:
    """Split characters that no space separates at each change of size or position, as before a footnote mark."""
    start = 0
    for stop in range(1, len(text) + 1):
        if stop == len(text) or not _is_same_run(text[stop - 1 : stop + 1], bounds[stop - 1], bounds[stop], 0.3):
            yield _build_word(text[start:stop], bounds[start], bounds[stop - 1])
            start = stop


def _extract_rules(page: pdfium.PdfPage, quarter_turns: int) -> list[Rule]:
    rules, edges = [], [c_float() for _ in range(4)]
    for index in range(raw.FPDFPage_CountObjects(page.raw)):
        page_object = raw.FPDFPage_GetObject(page.raw, index)
        if raw.FPDFPageObj_GetType(page_object) == raw.FPDF_PAGEOBJ_PATH and raw.FPDFPageObj_GetBounds(
            page_object, *edges
        ):
            left, bottom, right, top = (edge.value for edge in edges)
            start, stop, top, bottom = _rotate_upright(left, bottom, right, top, quarter_turns)
            if bottom - top <= MAX_RULE_THICKNESS:
                rules.append(Rule(top, start, stop))
    return sorted(rules)
