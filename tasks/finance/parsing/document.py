"""Parse a context into normalized tables and sentences."""

import re
import textwrap
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, groupby
from typing import Any

from ....data.documents.markup import convert_markup
from ....data.documents.notation import format_grid
from ....errors import InputError
from .normalization import extract_terms, normalize_report_text
from .outline import Paragraph, iter_table_contexts
from .table import Table, build_table
from .table_detection import ProseLine, RawGrid, iter_blocks

MAX_SENTENCE_LENGTH = 420

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.)(?<!\binc\.)(?<!\bcorp\.)(?<!\bno\.)(?<!\bco\.)(?<!\bvs\.) ")


@dataclass(frozen=True)
class Document:
    """The normalized tables and sentences of a context, or of an excerpt from it."""

    tables: tuple[Table, ...]
    sentences: tuple[str, ...]
    source_text: str = field(default="", compare=False, repr=False)
    """The text that the offsets of raw cells refer to: the context with its HTML converted."""
    sentence_pages: tuple[int | None, ...] = field(default=(), compare=False, repr=False)
    """For each sentence, its 1-based page index, or None if the document has no pages."""

    @cached_property
    def label_terms(self) -> dict[str, set[str]]:
        """The terms of the label of each row that has values."""
        return {row[0]: extract_terms(row[0]) for table in self.tables for row in table.rows if any(row[1:])}

    @cached_property
    def analysis_cache(self) -> dict[Hashable, Any]:
        """Results that depend only on this document. Equality ignores fields, so it cannot be a key of `lru_cache`."""
        return {}

    def to_text(self) -> str:
        """Format the document as a context: its captioned tables, then its sentences."""
        tables = [f"{table.caption}\n\n{format_grid(table.grid)}" for table in self.tables]
        return "\n\n".join([*tables, *self.sentences])


@lru_cache(maxsize=32)
def parse_document(context: str) -> Document:
    """Parse plain text or HTML. Raise `InputError` if `context` exceeds a limit, such as that on table size."""
    try:
        return _parse_plain_text(convert_markup(context))
    except InputError as error:
        raise InputError(f"The context {error}") from None


def _parse_plain_text(text: str) -> Document:
    blocks: list[Paragraph | RawGrid] = []
    for is_text, group in groupby(
        iter_blocks(text), lambda block: isinstance(block, ProseLine) and bool(block.text.strip())
    ):
        if is_text:
            blocks.append(_build_paragraph([line for line in group if isinstance(line, ProseLine)]))
        else:
            blocks += [block for block in group if isinstance(block, list)]
    paragraphs = [block for block in blocks if isinstance(block, Paragraph)]
    return Document(
        tables=tuple(_build_tables(blocks)),
        sentences=tuple(sentence for paragraph in paragraphs for sentence in paragraph.sentences),
        source_text=text,
        sentence_pages=tuple(page for paragraph in paragraphs for page in paragraph.pages),
    )


def _build_tables(blocks: list[Paragraph | RawGrid]) -> list[Table]:
    """A table without a header has the columns of a table of equal width directly above it."""
    tables: list[Table] = []
    grids = (block for block in blocks if isinstance(block, list))
    for grid, context in zip(grids, iter_table_contexts(blocks), strict=True):
        table = build_table(grid, context)
        if (
            tables
            and context.is_below_table
            and not any(table.header)
            and len(table.header) == len(tables[-1].header) > 2
        ):
            table = replace(
                table,
                column_paths=tables[-1].column_paths,
                unit_notes=tuple(dict.fromkeys(table.unit_notes + tables[-1].column_paths[:1])),
            )
        tables.append(table)
    return tables


def _build_paragraph(lines: list[ProseLine]) -> Paragraph:
    """The page of a sentence is that of its first character."""
    parts = [
        (page, " ".join(line.text.lstrip("#") for line in group))
        for page, group in groupby(lines, lambda line: line.page)
    ]
    sentences = tuple(_split_sentences(" ".join(text for _, text in parts)))
    page_stops = list(accumulate(len(normalize_report_text(text)) for _, text in parts[:-1]))
    starts = list(accumulate((len(sentence) + 1 for sentence in sentences), initial=0))[:-1]
    return Paragraph(sentences, tuple(parts[bisect_right(page_stops, start)][0] for start in starts))


def _split_sentences(paragraph: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(normalize_report_text(paragraph)):
        if not re.search(r"\w", sentence):
            continue
        if len(sentence) > MAX_SENTENCE_LENGTH:
            yield from textwrap.wrap(sentence, MAX_SENTENCE_LENGTH, break_on_hyphens=False)
        else:
            yield sentence
