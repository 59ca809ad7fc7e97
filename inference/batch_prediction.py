"""Answer every row of a file, in order, with resumable output."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ..actors.session import OFFLINE_TIMEOUT_S, serve_temporarily
from ..data.columns import Columns
from ..data.example import Query
from ..data.records import InputRecord, read_input_records
from ..data.serialization import serialize_query
from ..errors import InputError
from ..graphs import Answer, Network
from ..graphs.config.resolve import ResolvedNetwork, resolve_network
from ..utils.hashing import compute_digest, compute_file_digest
from ..utils.signals import interrupt_on_termination
from .encoder_runner import can_run_in_process, open_encoder_runner
from .prediction_rows import Prediction, build_prediction, iter_chunks, predict_chunk
from .prediction_writer import open_prediction_writer
from .ray_session import count_ray_gpus, restore_ray_connection

logger = logging.getLogger(__name__)

MAX_PENDING_ROWS = 64
"""The number of rows in flight on Ray Serve. It fills every model's batches, and bounds memory use."""
CHUNK_ROWS = 2_048
"""The number of rows that are answered together in this process. An encoder sorts them by length, to reduce padding."""
REMOTE_CHUNK_ROWS = 256
"""Replaces `CHUNK_ROWS` if the fallback is remote: an interruption discards the chunk's paid completions."""


@dataclass(frozen=True)
class PredictionResult:
    """The result of `predict`. The counts include the rows of earlier, interrupted runs."""

    output_path: Path
    """The file that contains the predictions."""
    row_count: int
    """The number of rows in the input, and so in the output."""
    error_count: int
    """The number of invalid input rows, whose `status` in the output is `error`."""


class PendingAnswer(Protocol):
    def result(self) -> Answer: ...


def predict(
    network: str | Path | Network, input_path: str | Path, output_path: str | Path, *, gpus: int | None = None
) -> PredictionResult:
    """Answer every row of a file, and write the answers in the same order.

    The network runs on the running Ray cluster. Without one, a network of encoders on one device runs in this process,
    and any other on a temporary local Ray. With GPUs, Ray Data divides the rows among all of them. An invalid row is
    written with the status `error`. After an interruption, a call with the same arguments resumes at the first
    unwritten row.

    Args:
        network: A built-in name, a network file, a directory with network.yaml, or a `Network`.
        input_path: A table with the column `input` and optionally `context` and `id`, or a .txt file with one input
            per line.
        output_path: A .jsonl file for complete answers, or a .csv file for their main fields.
        gpus: The number of GPUs to use, or 0 for CPU. The default is all that no application has reserved.

    Raises:
        InputError: The input has no rows, or `output_path` belongs to another job or has been modified.
        UnavailableError: A model or the scorer failed. The rows written so far are kept.
    """
    input_path, output_path = Path(input_path), Path(output_path)
    resolved = resolve_network(network if isinstance(network, Network) else Network.load(network))
    task = resolved.network.task
    if not (row_count := sum(1 for _ in read_input_records(input_path, task.columns, task.call_format))):
        raise InputError(f"{input_path} has no rows.")
    job_digest = f"{resolved.digest}-{compute_input_digest(input_path, task.columns)}"
    with open_prediction_writer(output_path, job_digest) as writer:
        if (start_index := writer.state.row_count) < row_count:
            if start_index:
                logger.info(f"Resuming after {start_index:,} of {row_count:,} rows.")
            records = islice(read_input_records(input_path, task.columns, task.call_format), start_index, None)
            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            progress = Progress(*columns, console=Console(stderr=True), transient=True)
            job = _start_predictions(resolved, records, row_count - start_index, gpus)
            with job as (predictions, batch_size), progress:
                writer.batch_size = batch_size
                for prediction in progress.track(predictions, row_count, start_index, description="Predicting"):
                    if prediction["status"] == "error":
                        logger.warning("%s, line %d: %s", input_path, prediction["line"], prediction["reason"])
                    writer.write_record(prediction)
    return PredictionResult(output_path, row_count, writer.state.error_count)


@contextmanager
def _start_predictions(
    resolved: ResolvedNetwork, records: Iterable[InputRecord], record_count: int, gpus: int | None
) -> Iterator[tuple[Iterator[Prediction], int]]:
    """Start the network. Yield an iterator over the output rows of `records`, and how many to write at once."""
    include_context = resolved.network.task.include_context_in_predictions
    if can_run_in_process(resolved, gpus):
        chunk_rows = CHUNK_ROWS if len(resolved.local_configs) == len(resolved.model_configs) else REMOTE_CHUNK_ROWS
        with open_encoder_runner(resolved, gpus) as runner:
            chunks = iter_chunks(records, chunk_rows)
            yield (row for chunk in chunks for row in predict_chunk(runner, chunk, include_context)), chunk_rows
        return
    with interrupt_on_termination(), restore_ray_connection():
        if resolved.local_configs and (gpu_count := count_ray_gpus(gpus)):
            from . import gpu_prediction

            with gpu_prediction.start_gpu_predictions(resolved, records, record_count, gpu_count) as predictions:
                yield predictions, gpu_prediction.CHUNK_ROWS
            return
        with serve_temporarily(resolved, gpus=gpus, deadline=OFFLINE_TIMEOUT_S) as handle:
            predictions = iter_predictions(
                records,
                lambda query: handle.remote(query.input, context=query.context),  # pyright: ignore
                include_context,
            )
            yield predictions, 1


def compute_input_digest(input_path: Path, columns: Columns) -> str:
    """Hash a file's bytes, or the records of an input that is not a file. `.resume` files store the result."""
    if input_path.is_file():
        return compute_file_digest(input_path)
    return compute_digest(map(_serialize_record, read_input_records(input_path, columns)))


def _serialize_record(record: InputRecord) -> bytes:
    query = serialize_query(record.query) if record.query else "None"
    text = f"Line(number={record.line}, query={query}, error={record.error!r}, id={record.id!r})"
    return text.encode("ascii", errors="backslashreplace")


def iter_predictions(
    records: Iterable[InputRecord], submit_query: Callable[[Query], PendingAnswer], include_context: bool = False
) -> Iterator[Prediction]:
    """Yield the output row of each of `records`, in order, with at most `MAX_PENDING_ROWS` queries in flight."""
    pending: deque[tuple[InputRecord, PendingAnswer | None]] = deque()
    for record in records:
        pending.append((record, record.query and submit_query(record.query)))
        if len(pending) == MAX_PENDING_ROWS:
            yield _wait_for_prediction(*pending.popleft(), include_context)
    while pending:
        yield _wait_for_prediction(*pending.popleft(), include_context)


def _wait_for_prediction(
    record: InputRecord, pending_answer: PendingAnswer | None, include_context: bool
) -> Prediction:
    """Only an invalid input becomes an error row. Any other error propagates, so that resuming retries the row."""
    try:
        outcome = pending_answer.result() if pending_answer else None
    except InputError as error:
        # Ray wraps a replica's error, and adds the traceback to its message.
        outcome = getattr(error, "cause", error)
    return build_prediction(record, outcome, include_context)
