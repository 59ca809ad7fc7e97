"""Group the positioned words of a page into lines of cells, and the lines into regions in reading order."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from .boxes import CURRENCY_SYMBOLS, Box, Line, has_numbers, is_value, join_boxes, merge_extents, merge_symbol_boxes

# Distances are in line heights.
MIN_CELL_GAP = 0.7
"""A wider gap separates two cells, and a narrower gap two words."""
MIN_NARROW_GAP = 1.3
"""In widths of a space. A wider gap may separate two headings, or a label and a figure."""
MAX_JUSTIFIED_GAP = 2.1
MAX_LINE_OFFSET = 0.4
MAX_FOOTNOTE_MARK_HEIGHT = 0.85
MIN_PROSE_WORDS = 6
MAX_TEXT_COLUMNS = 4

_FOOTNOTE_MARK = re.compile(r"(\(\w{1,2}\),?)+|([0-9]{1,2}|[a-z])(,[0-9a-z])*|[*†‡,()]+")
_NUMERIC_WORD = re.compile(r"[-−–—+($€£¥]*[0-9.,]*[)%]*")


class Word(NamedTuple):
    """The vertical coordinates increase towards the bottom of the page."""

    text: str
    start: float
    stop: float
    top: float
    bottom: float


class Rule(NamedTuple):
    """A horizontal line that the page draws."""

    y: float
    start: float
    stop: float


def build_regions(words: Sequence[Word]) -> Iterator[list[Line]]:
    """Yield the lines of each region of a page. Where prose is set in columns, each is a region."""
    word_lines = _group_words(words)
    narrow_gap = MIN_NARROW_GAP * _measure_space(word_lines)
    for region in _split_text_columns(word_lines, MAX_TEXT_COLUMNS):
        yield [line for line_words in region if (line := _build_line(line_words, narrow_gap))]


def _group_words(words: Sequence[Word]) -> list[list[Word]]:
    """Return the words of each line, from the top of the page and from the left."""
    lines: list[list[Word]] = []
    middle = height = -1e9
    for word in sorted(words, key=lambda word: word.top + word.bottom):
        word_middle, word_height = (word.top + word.bottom) / 2, word.bottom - word.top
        if word_middle - middle > MAX_LINE_OFFSET * max(height, word_height):
            lines.append([])
            middle, height = word_middle, word_height
        elif word_height > height:
            middle, height = word_middle, word_height
        lines[-1].append(word)
    return [sorted(line, key=lambda word: word.start) for line in lines]


def _measure_space(lines: list[list[Word]]) -> float:
    """Return the width of a space in line heights. Most gaps are spaces, and justification only widens them."""
    pairs = (pair for line in lines for pair in pairwise(line) if pair[1].bottom > pair[1].top)
    gaps = ((word.start - before.stop) / (word.bottom - word.top) for before, word in pairs)
    spaces = sorted(gap for gap in gaps if 0.12 < gap < MIN_CELL_GAP)
    return spaces[len(spaces) // 3] if spaces else MIN_CELL_GAP


def _split_at_gaps(words: Sequence[Word], min_gap: float) -> list[list[Word]]:
    runs = [[words[0]]]
    for before, word in pairwise(words):
        if word.start - before.stop > min_gap:
            runs.append([word])
        else:
            runs[-1].append(word)
    return runs


def _split_text_columns(lines: list[list[Word]], max_count: int) -> Iterator[list[list[Word]]]:
    starts: Counter[int] = Counter()
    for line in lines:
        runs = _split_at_gaps(line, MIN_CELL_GAP * (line[0].bottom - line[0].top))
        if not any(_NUMERIC_WORD.fullmatch(word.text) for run in runs[2:] for word in run[-1:]):
            starts.update(round(run[0].start) for before, run in pairwise(runs) if _is_prose(before) and _is_prose(run))
    gutter, line_count = max(starts.items(), key=lambda item: item[1], default=(0, 0))
    if line_count < 3 or max_count == 1:
        yield lines
        return
    gutter -= 1
    full_width: list[list[Word]] = []
    for is_spanning, group in groupby(lines, lambda line: any(word.start < gutter < word.stop + 3 for word in line)):
        band = list(group)
        right_parts = [[word for word in line if word.start >= gutter] for line in band]
        if is_spanning or not any(map(_is_prose, right_parts)):
            full_width += band
            continue
        # The columns end at the first empty line below the right one.
        last_index = max(index for index, words in enumerate(right_parts) if words)
        stops = (index for index in range(last_index + 1, len(band)) if _has_empty_line(band[index - 1], band[index]))
        stop = next(stops, len(band))
        yield full_width
        yield _group_words([word for line in band[:stop] for word in line if word.start < gutter])
        yield from _split_text_columns(_group_words([word for words in right_parts for word in words]), max_count - 1)
        full_width = band[stop:]
    yield full_width


def _has_empty_line(above: list[Word], below: list[Word]) -> bool:
    return below[0].top - above[0].bottom > 0.5 * (below[0].bottom - below[0].top)


def _is_prose(words: Sequence[Word]) -> bool:
    return len(words) >= MIN_PROSE_WORDS and sum(word.text.islower() for word in words) >= MIN_PROSE_WORDS - 2


def _build_line(words: list[Word], narrow_gap: float) -> Line | None:
    height = median(word.bottom - word.top for word in words)
    if len(words) < 3:
        height = max(word.bottom - word.top for word in words)
    bottom = median(word.bottom for word in words)
    words = [
        word for before, word in pairwise([words[0], *words]) if not _is_footnote_mark(word, before, bottom, height)
    ]
    if height <= 0 or (len(words) < 2 and re.fullmatch(r"([-—_]{3,})?", "".join(word.text for word in words))):
        return None
    runs = _split_at_gaps(words, MIN_CELL_GAP * height)
    is_justified = _is_prose(words) and len(_split_at_gaps(words[1:], MAX_JUSTIFIED_GAP * height)) == 1
    if is_justified and not _ends_with_cells(words):
        return Line([_join_words(words)], top=bottom - height, bottom=bottom)
    runs = [part for run in runs for part in _split_figures(run, narrow_gap * height)]
    boxes = merge_symbol_boxes([_join_words(run) for run in runs])
    fragments = [_join_words(part) for run in runs for part in _split_at_gaps(run, narrow_gap * height)]
    line = Line(
        boxes, top=bottom - height, bottom=bottom, fragments=fragments, words=[Box(*word[:3]) for word in words]
    )
    if has_numbers(line):
        while not is_value(boxes[1]) and boxes[1].start - boxes[0].stop <= height:
            boxes[:2] = [join_boxes(boxes[0], boxes[1])]
    return line if boxes else None


def _is_footnote_mark(word: Word, before: Word, line_bottom: float, line_height: float) -> bool:
    """A mark would be read as a figure. A figure in a smaller font is neither raised nor attached to `before`."""
    relative_height = (word.bottom - word.top) / (line_height or 1)
    if relative_height >= MAX_FOOTNOTE_MARK_HEIGHT or not _FOOTNOTE_MARK.fullmatch(word.text):
        return False
    is_raised, is_attached = line_bottom - word.bottom > 0.2 * line_height, word.start - before.stop < line_height / 2
    return is_raised or is_attached or relative_height < MAX_FOOTNOTE_MARK_HEIGHT**2


def _ends_with_cells(words: list[Word]) -> bool:
    """Whether the last words are numeric, and further from the others than those are from each other."""
    start = _find_numeric_suffix(words)
    gaps = [word.start - before.stop for before, word in pairwise(words)]
    return 1 < start < len(words) and max(gaps[start - 1 :]) > 1.8 * median(gaps[: start - 1])


def _find_numeric_suffix(words: list[Word]) -> int:
    """Return the index after the last word that is not a figure or one of its symbols."""
    start = len(words)
    while start and _NUMERIC_WORD.fullmatch(words[start - 1].text):
        start -= 1
    return start


def _split_figures(words: list[Word], min_gap: float) -> list[list[Word]]:
    """Separate the figures of narrow columns, which are as close to each other and to their label as words."""
    start = _find_numeric_suffix(words)
    parts = [words[: max(start, 1)]]
    for before, word in pairwise(words[max(start - 1, 0) :]):
        is_digit_group = re.fullmatch(r"[0-9]{1,3} [0-9]{3}(,[0-9]+)?\)?", f"{before.text.lstrip('(-')} {word.text}")
        is_phrase = before.text in "-–" or word.text in "-–" or before.text.endswith(",")
        is_in_label = start > 0 and len(parts) == 1 and not (word.text in CURRENCY_SYMBOLS and len(words) - start > 2)
        if word.start - before.stop > min_gap or not (is_in_label or is_phrase or is_digit_group):
            parts.append([])
        parts[-1].append(word)
    return parts


def _join_words(words: Sequence[Word]) -> Box:
    parts = [words[0].text]
    for before, word in pairwise(words):
        is_touching = abs(word.start - before.stop) < 0.05 * (word.bottom - word.top)
        is_suffix = is_touching and not (len(word.text) > 1 and len(before.text) > 1 and word.text[0].isalpha())
        parts.append(word.text if is_suffix or word.text in (")", "%", ",", ".") else f" {word.text}")
    return Box("".join(parts), words[0].start, words[-1].stop)


def attach_underlines(lines: list[Line], rules: list[Rule]) -> None:
    """Give each line the extents of the sorted `rules` directly below it, with adjacent rules merged."""
    for line in lines:
        first, last = (bisect_left(rules, (line.bottom + offset * line.height,)) for offset in (-0.3, 0.7))
        line.underlines = merge_extents(((rule.start, rule.stop) for rule in rules[first:last]), 0.1 * line.height)
