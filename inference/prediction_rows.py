"""Convert input records and their answers to the rows of a predictions file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..data.records import InputRecord
from ..errors import InputError, UnavailableError
from ..graphs import Answer
from .batch_runner import BatchRunner
from .batch_splitting import iter_batches

MAX_CHUNK_CHARS = 4_000_000
"""Bounds the memory of a chunk of long documents."""

Prediction = dict[str, Any]


def iter_chunks(records: Iterable[InputRecord], max_row_count: int) -> Iterator[list[InputRecord]]:
    return iter_batches(records, max_row_count, MAX_CHUNK_CHARS, _count_chars)


def _count_chars(record: InputRecord) -> int:
    return len(record.query.input) + len(record.query.context) if record.query else 0


def predict_chunk(runner: BatchRunner, records: Sequence[InputRecord], include_context: bool) -> Iterator[Prediction]:
    outcomes = iter(runner.answer_queries([record.query for record in records if record.query]))
    for record in records:
        yield build_prediction(record, record.query and next(outcomes), include_context)


def build_prediction(record: InputRecord, outcome: Answer | InputError | None, include_context: bool) -> Prediction:
    """Return the output row of `record`. `outcome` is None if the record has no query."""
    row = {"line": record.line, "id": record.id, "input": record.query and record.query.input}
    if include_context:
        row["context"] = record.query and record.query.context
    if not isinstance(outcome, Answer):
        return row | {"status": "error", "reason": record.error or str(outcome)}
    if fault := next((step.fault for step in outcome.steps if step.fault), None):
        raise UnavailableError(f"Stopped at line {record.line}: {fault}. Rerun the same command to resume.")
    return row | outcome.model_dump(mode="json", exclude={"id"})  # The row's `id` is that of the input file.
