"""The engines of an offline job, with one actor for each GPU of a Ray cluster."""

import logging
import random
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from ..errors import PlacementError, SlmnetError, UnavailableError
from ..models.completion import Completion
from ..models.config import LocalModelConfig
from ..models.hub import download_model
from ..models.weight_sharing import get_sharing_key
from ..runtime.artifacts import ReplicaConfig
from ..runtime.connection import connect_to_ray
from ..runtime.memory import GIB, estimate_replica_bytes
from ..runtime.placement import pack_models
from ..runtime.resources import LocalRuntime, detect_runtime
from ..runtime.tuning import WORKER_ENVIRONMENT
from .engine_actor import DeviceInfo, EngineActor

logger = logging.getLogger(__name__)

MAX_WEIGHT_FRACTION = 0.75
"""The share of a GPU's memory that several models may fill, if there are enough GPUs. The rest is for KV caches."""
MAX_CONCURRENT_CALLS = 64
"""An actor has a thread for each, which keeps memory once it is used. Its share of the workers is about 12."""
NUM_SAMPLED_ACTORS = 4
"""A call goes to the least loaded of this many actors."""
RELEASE_TIMEOUT_S, RELEASE_POLL_INTERVAL_S = 5, 0.05
ACTOR_FAILURES = (RayActorError, OutOfMemoryError)

ModelGroup = list[LocalModelConfig]
"""Models that are loaded on the same GPU."""


@dataclass(frozen=True)
class PooledEngine:
    """The client of one model's engines. It can be sent to any process of the cluster."""

    config: LocalModelConfig
    actors: list[Any]

    def generate(self, prompts: Sequence[str]) -> list[Completion]:
        """If an actor or its node is lost, repeat the call on another. Raise UnavailableError if none is left."""
        while self.actors:
            sample = random.sample(self.actors, min(len(self.actors), NUM_SAMPLED_ACTORS))
            references = {actor: actor.count_pending_prompts.remote() for actor in sample}
            pending_counts = {actor: self._get_result(actor, reference) for actor, reference in references.items()}
            if None not in pending_counts.values():
                actor = min(sample, key=pending_counts.__getitem__)
                if (completions := self._get_result(actor, actor.generate.remote(self.config, prompts))) is not None:
                    return completions
        raise UnavailableError(f"Every engine of {self.config.base} has died. Rerun the same command to resume.")

    def _get_result(self, actor: Any, reference: ray.ObjectRef) -> Any:
        """Return None, and stop using `actor`, if it has died."""
        with suppress(*ACTOR_FAILURES):
            return _get_results([reference])[0]
        self.actors.remove(actor)


class EnginePool:
    """Reserves `gpu_count` GPUs for the models of `configs` until `close`. It starts Ray if none is running."""

    def __init__(self, configs: Iterable[LocalModelConfig], gpu_count: int) -> None:
        self._configs, self.gpu_count = list(dict.fromkeys(configs)), gpu_count
        self._runtime = detect_runtime()
        if isinstance(self._runtime, LocalRuntime):
            for config in self._configs:
                download_model(config.base, config.revision)
        connect_to_ray()
        self._actors: list[Any] = []
        self._initial_free_gpus = 0.0
        self.engines: dict[LocalModelConfig, PooledEngine] = {}
        """The loaded models."""

    def close(self) -> None:
        """Wait until Ray reports the GPUs as free, so that a job that starts next can count them."""
        for actor in self._actors:
            ray.kill(actor)
        deadline = time.monotonic() + RELEASE_TIMEOUT_S
        while self._actors and _count_free_gpus() < self._initial_free_gpus and time.monotonic() < deadline:
            time.sleep(RELEASE_POLL_INTERVAL_S)
        self._actors, self.engines = [], {}

    def describe_hardware(self) -> str:
        return " + ".join(sorted({device.hardware for device in self._devices}))

    def load_all_models(self) -> None:
        """Load every model on every GPU or, if they do not fit on one, divide the GPUs among them."""
        gpu_bytes = self._get_gpu_bytes()
        if len(groups := self._group_models(MAX_WEIGHT_FRACTION * gpu_bytes)) > self.gpu_count:
            groups = self._group_models(gpu_bytes)
        if len(groups) > self.gpu_count:
            raise PlacementError(
                f"The models need {len(groups)} GPUs of {gpu_bytes / GIB:.1f} GiB, and gpus={self.gpu_count}. "
                "Use fewer or smaller models, `bits: 4`, or more GPUs."
            )
        self._load_groups(groups)

    def load_model(self, config: LocalModelConfig) -> PooledEngine:
        """Load `config` on every GPU, with the other models that fit beside it. Any others are unloaded."""
        if config not in self.engines:
            groups = self._group_models(MAX_WEIGHT_FRACTION * self._get_gpu_bytes())
            self._load_groups([group for group in groups if config in group])
        return self.engines[config]

    def _start_actors(self) -> list[Any]:
        if not self._actors:
            logger.info("Reserving %d %s.", self.gpu_count, "GPU" if self.gpu_count == 1 else "GPUs")
            self._initial_free_gpus = _count_free_gpus()
            options = {"max_concurrency": MAX_CONCURRENT_CALLS, "runtime_env": {"env_vars": WORKER_ENVIRONMENT}}
            actor_class = ray.remote(num_cpus=0, num_gpus=1, **options)(EngineActor)
            self._actors = [actor_class.remote() for _ in range(self.gpu_count)]
        return self._actors

    @cached_property
    def _devices(self) -> list[DeviceInfo]:
        return _wait_for_startup([actor.describe_device.remote() for actor in self._start_actors()])

    def _get_gpu_bytes(self) -> int:
        return min(device.resources.gpu_memory_bytes or 0 for device in self._devices)

    @cached_property
    def _replica_configs(self) -> dict[LocalModelConfig, ReplicaConfig]:
        return {config: ReplicaConfig.from_model(config, self._runtime) for config in self._configs}

    @cached_property
    def _model_bytes(self) -> dict[tuple[LocalModelConfig, ...], float]:
        """The memory of each set of models that use the same weights."""
        models_by_weights: defaultdict[Hashable, ModelGroup] = defaultdict(list)
        for config in self._configs:
            models_by_weights[get_sharing_key(config) or config].append(config)
        actor, sizes = self._start_actors()[0], {}
        for models in models_by_weights.values():
            (count,) = _wait_for_startup([actor.count_parameters.remote(self._replica_configs[models[0]])])
            runtimes = (LocalRuntime(device.resources) for device in self._devices)
            sizes[*models,] = max(estimate_replica_bytes(count, runtime, True, models[0].bits) for runtime in runtimes)
        return sizes

    def _group_models(self, capacity_bytes: float) -> list[ModelGroup]:
        groups = pack_models(self._model_bytes, capacity_bytes)
        return [[config for models in group for config in models] for group in groups]

    def _load_groups(self, groups: list[ModelGroup]) -> None:
        if self.engines:  # An engine's memory is released with its process.
            self.close()
        references, engines = [], {config: PooledEngine(config, []) for group in groups for config in group}
        for actor, group in zip(self._start_actors(), cycle(groups)):
            replica_configs = [self._replica_configs[config] for config in group]
            references.append(actor.load_models.remote(replica_configs, self._compute_memory_fractions(group)))
            for config in group:
                engines[config].actors.append(actor)
        _wait_for_startup(references)
        self.engines = engines

    def _compute_memory_fractions(self, group: ModelGroup) -> list[float]:
        """An engine's KV cache must leave room for the weights of the models that load after it."""
        sizes = {models[0]: size for models, size in self._model_bytes.items()}
        later_bytes = (sum(sizes.get(config, 0) for config in group[index + 1 :]) for index in range(len(group)))
        return [1 - size / self._get_gpu_bytes() for size in later_bytes]


def _count_free_gpus() -> float:
    return ray.available_resources().get("GPU", 0)


def _wait_for_startup(references: list[ray.ObjectRef]) -> list[Any]:
    try:
        return _get_results(references)
    except ACTOR_FAILURES as error:
        raise UnavailableError("An engine's process died while it started. Rerun the command to resume.") from error


def _get_results(references: list[ray.ObjectRef]) -> list[Any]:
    """Raise an actor's `SlmnetError` without the traceback that Ray adds to its message."""
    try:
        return ray.get(references)
    except RayTaskError as error:
        raise error.cause if isinstance(error.cause, SlmnetError) else error from None
