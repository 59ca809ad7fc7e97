"""Find what the text around a table says about it: its title, its period and the scale of its amounts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile, zip_longest
from operator import attrgetter

from ....data.documents.notation import MONTH, SCALE_STATEMENT, STATEMENT_TITLE
from .normalization import normalize_report_text
from .table_detection import RawGrid

MAX_HEADING_LENGTH = 130
MAX_QUALIFIER_LENGTH = 300
MAX_HEADINGS = 5
"""The number of consecutive headings that a title may have."""
MAX_HEADING_DISTANCE = 12
"""The number of paragraphs of prose after which a heading no longer describes a table."""

_NOTE_HEADING = re.compile(r"(note [0-9a-z]{1,2}\b[-.: ]*|\(?[0-9]{1,2}[.)] ?[-: ]*)(?=[a-z])")
_PART_HEADING = re.compile(
    r"item [0-9]{1,2}[a-c]?\b|notes to\b|management's discussion|exhibit [0-9]|schedule [ivx]+\b"
)
_QUALIFIER = re.compile(
    r"\((?:unaudited|continued|[^()]*\b(?:thousands|[mb]illions)\b[^()]*)\)|^(?:unaudited|table of contents)$"
    r"|^(?:[a-z$]+ ){0,4}in (?:thousands|[mb]illions)\b.*"
)
_CROSS_REFERENCE = re.compile(r"see |the accompanying notes|refer to |\*|\([0-9a-z]\) |[•●▪◦·]|n/?m\b")
_INTRODUCTION = re.compile(r"\b(follow(s|ing)|tables?|below)\b|:$")
_RUN_IN_HEADING = re.compile(r"(?!notes?:)[a-z][^.:;$]{2,70}(?=: [a-z])")
_GENERAL_SCOPE = re.compile(
    r"\b(unless|as|where) (otherwise|noted|indicated|stated|specified)|\btabular\b|\bin (the )?tables\b"
    r"|\ball (dollar |other )?(amounts|figures|dollars)\b"
)
_HEADING_WITH_FULL_STOP = re.compile(r"\b(inc|corp|co|ltd|[a-z]\.[a-z])\.$|^item [0-9]")
_PERIOD_HEADING = re.compile(rf"(for the |as of |at )?([a-z0-9-]+ ){{0,3}}(end(ed|ing)\b|{MONTH} [0-9])")


@dataclass(frozen=True)
class Paragraph:
    sentences: tuple[str, ...]
    pages: tuple[int | None, ...]

    @cached_property
    def text(self) -> str:
        return " ".join(self.sentences)

    @cached_property
    def general_scale(self) -> str:
        """The sentence that states the scale of all tables, if any."""
        if "illion" not in self.text and "thousand" not in self.text:
            return ""
        return next(
            (text for text in self.sentences if SCALE_STATEMENT.search(text) and _GENERAL_SCOPE.search(text)), ""
        )

    @cached_property
    def is_heading(self) -> bool:
        """Whether it is short and is not a sentence. A statement of scale, which may be long, counts as a heading."""
        text = self.text
        if len(text) <= MAX_QUALIFIER_LENGTH and _QUALIFIER.fullmatch(text.rstrip(".")):
            return True
        if len(text) > MAX_HEADING_LENGTH or _CROSS_REFERENCE.match(text) or not re.search("[a-z]{2}", text):
            return False
        if text.endswith(":"):
            return len(text.split()) <= 6 and not re.search(r"\b(follow(s|ing)|below)\b", text)
        if text.endswith(","):
            return _PERIOD_HEADING.match(text) is not None
        return not text.endswith((".", ";")) or _HEADING_WITH_FULL_STOP.search(text) is not None


@dataclass(frozen=True)
class TableContext:
    caption: str
    """The last sentence before the table."""
    title_parts: tuple[str, ...]
    period_notes: tuple[str, ...]
    """The texts directly above the table, which may state the period of its columns."""
    unit_notes: tuple[str, ...]
    is_below_table: bool
    """Whether at most headings separate it from the previous table."""

    def build_title(self, title_row: str) -> str:
        """Return the headings, the introduction and the table's own `title_row`, without statements of scale."""
        parts = (
            " ".join(_QUALIFIER.sub("", part).split()).strip(" :.,")
            for part in (*self.title_parts, title_row[:MAX_QUALIFIER_LENGTH])
        )
        return ": ".join(dict.fromkeys(filter(None, parts)))


@dataclass
class _Outline:
    """The headings and the statements of scale that are in force at a position in a document."""

    general_scale: str
    part_scale: str = ""
    """The scale under the heading of the current part, such as the notes."""
    previous_table_scale: str = ""
    note_heading: str = ""
    headings: list[str] = field(default_factory=list)
    """The last run of consecutive headings."""
    heading_distance: int = 0
    is_in_heading_run: bool = False
    section: list[Paragraph] = field(default_factory=list)
    """The paragraphs since the last table."""
    introduction: str = ""
    last_sentence: str = ""

    def add_paragraph(self, paragraph: Paragraph) -> None:
        self.is_in_heading_run = self.is_in_heading_run and self.section[-1].pages[0] == paragraph.pages[0]
        self.section.append(paragraph)
        self.last_sentence = paragraph.sentences[-1]
        self.general_scale = paragraph.general_scale or self.general_scale
        if paragraph.is_heading:
            self._add_heading(paragraph.text)
            return
        self.heading_distance, self.is_in_heading_run = self.heading_distance + 1, False
        if (match := _RUN_IN_HEADING.match(paragraph.text)) and not _INTRODUCTION.search(match[0]):
            self.headings, self.heading_distance = [match[0]], 0

    def _add_heading(self, text: str) -> None:
        is_statement = STATEMENT_TITLE.search(text) and re.search(r"consolidated|condensed", text)
        if _NOTE_HEADING.match(text):
            self.note_heading, self.headings = text, []
        elif _PART_HEADING.match(text) or (is_statement and not self.is_in_heading_run):
            self.note_heading, self.headings = "", []
        elif not self.is_in_heading_run and not _is_qualifier(text):
            self.headings = []
        self.headings = [*self.headings, text][-MAX_HEADINGS:]
        if any(map(_PART_HEADING.match, self.headings)):
            self.part_scale = next(filter(SCALE_STATEMENT.search, self.headings), "")
        self.heading_distance, self.is_in_heading_run = 0, self.is_in_heading_run or not _is_qualifier(text)

    def add_table(self, corner: str, trailing_scale: str) -> TableContext:
        """Return the context of the table at this position. `corner` is its first cell."""
        adjacent = [paragraph.text for paragraph in takewhile(attrgetter("is_heading"), reversed(self.section))]
        is_below_table = len(adjacent) == len(self.section)
        if not (is_below_table and all(map(_is_qualifier, adjacent))):
            self.introduction, self.previous_table_scale = _find_introduction(self.section), ""
        headings = self.headings if self.heading_distance <= MAX_HEADING_DISTANCE else []
        last_sentences = [sentence for paragraph in self.section[-2:] for sentence in paragraph.sentences][-2:]
        near_notes = [*adjacent, self.introduction, trailing_scale, self.previous_table_scale, *reversed(headings)]
        scales = filter(SCALE_STATEMENT.search, [*near_notes, self.part_scale, self.general_scale])
        context = TableContext(
            caption=self.last_sentence,
            title_parts=(self.note_heading, *headings, self.introduction or ("" if headings else self.last_sentence)),
            period_notes=(*adjacent[:MAX_HEADINGS], self.introduction),
            unit_notes=tuple(dict.fromkeys([*reversed(last_sentences), *scales])),
            is_below_table=is_below_table,
        )
        own_notes = [corner, *adjacent, self.previous_table_scale]
        self.previous_table_scale = next(filter(SCALE_STATEMENT.search, own_notes), "")
        self.headings = [heading for heading in self.headings if not (heading in adjacent and _is_qualifier(heading))]
        self.section, self.is_in_heading_run = [], False
        return context


def iter_table_contexts(blocks: Sequence[Paragraph | RawGrid]) -> Iterator[TableContext]:
    """Yield the context of each table in `blocks`."""
    blocks = [block for block in blocks if not isinstance(block, Paragraph) or block.sentences]
    # A statement for the whole document may follow its first tables.
    scales = (block.general_scale for block in blocks if isinstance(block, Paragraph))
    outline = _Outline(general_scale=next(filter(None, scales), ""))
    for block, next_block in zip_longest(blocks, blocks[1:]):
        if isinstance(block, Paragraph):
            outline.add_paragraph(block)
        else:
            yield outline.add_table(normalize_report_text(block[0][0].text), _find_trailing_scale(next_block))


def _is_qualifier(heading: str) -> bool:
    """Whether `heading` only states a scale or a period, and so does not replace the heading before it."""
    return not _QUALIFIER.sub("", heading).strip(" .,") or bool(_PERIOD_HEADING.match(heading))


def _find_introduction(section: Sequence[Paragraph]) -> str:
    """Return the sentence that introduces the table after `section`, if any."""
    paragraphs = [paragraph for paragraph in section[-3:] if not paragraph.is_heading]
    is_statement = any(paragraph.is_heading and STATEMENT_TITLE.search(paragraph.text) for paragraph in section[-3:])
    if not paragraphs or (is_statement and section[-1].is_heading):
        return ""
    sentences = paragraphs[-1].sentences
    introductions = [text for text in sentences if _INTRODUCTION.search(text) and not _CROSS_REFERENCE.match(text)]
    if section[-1].is_heading and not _is_qualifier(section[-1].text):
        return sentences[-1] if sentences[-1] in introductions else ""
    return introductions[-1] if introductions else ""


def _find_trailing_scale(next_block: Paragraph | RawGrid | None) -> str:
    """Return a note below a table, such as "Amounts in millions.". One in parentheses belongs to the next table."""
    text = next_block.text[:MAX_QUALIFIER_LENGTH] if isinstance(next_block, Paragraph) else ""
    return text if text.endswith(".") and _QUALIFIER.fullmatch(text.lstrip("* ")) else ""
