"""Predict on every GPU of a cluster. Ray Data's workers run the graph, and send its prompts to a pool of engines.

Building prompts, parsing and scoring take longer than a GPU needs for a small model, so they run in other processes.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import cast

from rich.console import Console

from ..data.records import InputRecord
from ..errors import UnavailableError
from ..graphs import Network
from ..graphs.config.resolve import ResolvedNetwork
from ..models.config import RemoteModelConfig
from ..runtime.artifacts import FileBundle, ReplicaConfig
from ..runtime.engine_loader import load_remote_engine
from ..runtime.resources import ClusterRuntime
from .batch_runner import BatchRunner
from .engine_pool import EnginePool, PooledEngine
from .prediction_rows import Prediction, iter_chunks, predict_chunk
from .ray_data import count_available_cpus, map_stream

CHUNK_ROWS = 256
REMOTE_CHUNK_ROWS = 64
"""Replaces `CHUNK_ROWS` if a model is remote: an interruption discards the paid completions of the pending chunks."""
MIN_WORKERS_PER_GPU, MAX_WORKERS_PER_GPU = 2, 12
WORKERS_PER_CPU = 2
"""A worker is idle while a GPU computes its chunk."""

ChunkResult = tuple[list[Prediction], UnavailableError | None]
"""The rows of a chunk. If there is an error, they end before the row that it affects."""


@contextmanager
def start_gpu_predictions(
    resolved: ResolvedNetwork, records: Iterable[InputRecord], record_count: int, gpu_count: int
) -> Iterator[Iterator[Prediction]]:
    """Load the models, and yield an iterator over the output rows of `records`. The GPUs are released on exit."""
    network, configs = resolved.network, resolved.model_configs
    remote_models = {
        name: ReplicaConfig.from_model(config, ClusterRuntime())
        for name, config in configs.items()
        if isinstance(config, RemoteModelConfig)
    }
    with Console(stderr=True).status("Starting Ray and loading the models") as status:
        pool = EnginePool(resolved.local_configs.values(), gpu_count)
        with closing(pool):
            pool.load_all_models()
            status.stop()
            engines = {name: pool.engines[config] for name, config in resolved.local_configs.items()}
            code = FileBundle.from_directory(network.directory, network.list_code_files())
            chunk_rows = REMOTE_CHUNK_ROWS if remote_models else CHUNK_ROWS
            worker_count = min(_count_workers(gpu_count, bool(remote_models)), math.ceil(record_count / chunk_rows))
            create_worker = partial(_GraphWorker, network, code, engines | remote_models)
            with closing(map_stream(create_worker, iter_chunks(records, chunk_rows), worker_count)) as results:
                yield _flatten_results(results)


def _count_workers(gpu_count: int, has_remote_model: bool) -> int:
    """Each engine needs a CPU too. Every worker sends concurrent requests to a remote model, which has a rate limit."""
    cpu_count = 0 if has_remote_model else int(count_available_cpus()) - gpu_count
    return min(max(WORKERS_PER_CPU * cpu_count, MIN_WORKERS_PER_GPU * gpu_count), MAX_WORKERS_PER_GPU * gpu_count)


def _flatten_results(results: Iterable[ChunkResult]) -> Iterator[Prediction]:
    for predictions, error in results:
        yield from predictions
        if error:
            raise error


class _GraphWorker:
    def __init__(self, network: Network, code: FileBundle, models: dict[str, PooledEngine | ReplicaConfig]) -> None:
        network = replace(network, directory=code.extract())
        engines = {
            name: load_remote_engine(cast(RemoteModelConfig, model.unpack()))
            if isinstance(model, ReplicaConfig)
            else model
            for name, model in models.items()
        }
        self._runner = BatchRunner(network, engines.__getitem__)
        self._include_context = network.task.include_context_in_predictions

    def __call__(self, records: Sequence[InputRecord]) -> ChunkResult:
        predictions = []
        try:
            for prediction in predict_chunk(self._runner, records, self._include_context):
                predictions.append(prediction)
        except UnavailableError as error:
            return predictions, error
        return predictions, None
