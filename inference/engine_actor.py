"""The Ray actor that runs the engines of one GPU for an offline job."""

from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import cast

import psutil

from ..engines.async_engine import AsyncEngine
from ..engines.cpu.malloc import configure_cpu_runtime, freeze_gc_after_imports
from ..errors import UnavailableError
from ..models.completion import Completion
from ..models.config import LocalModelConfig
from ..runtime.artifacts import ReplicaConfig
from ..runtime.engine_loader import load_assigned_engines
from ..runtime.resources import NodeResources, get_assigned_device

HEALTH_POLL_INTERVAL_S = 1
STEP_TIMEOUT_S = 600


@dataclass(frozen=True)
class DeviceInfo:
    hardware: str
    """The result of `describe_hardware`, which is part of the completion cache key."""
    resources: NodeResources


class EngineActor:
    """Its methods run in several threads, so that the prompts of concurrent calls are batched continuously."""

    def __init__(self) -> None:
        self._engines: dict[LocalModelConfig, AsyncEngine] = {}
        self._pending_counts: list[int] = []
        """The number of prompts of each ongoing call."""

    def describe_device(self) -> DeviceInfo:
        configure_cpu_runtime()
        with freeze_gc_after_imports():
            import torch

            from ..models.device import describe_hardware, get_compute_dtype

        device, memory_bytes = get_assigned_device(), psutil.virtual_memory().total
        gpu_bytes = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else memory_bytes
        has_bf16 = get_compute_dtype(device) == torch.bfloat16
        return DeviceInfo(
            describe_hardware(device), NodeResources(1, 1, memory_bytes, gpu_bytes, has_gpu_bf16=has_bf16)
        )

    def count_parameters(self, replica_config: ReplicaConfig) -> int:
        """It runs here because it may download the model, which the driver's node does not need."""
        from ..models.hub import count_parameters

        config = replica_config.unpack()
        return count_parameters(config.base, cast(LocalModelConfig, config).revision)

    def load_models(self, replica_configs: Sequence[ReplicaConfig], gpu_memory_fractions: Sequence[float]) -> None:
        """Call it once, before `generate`."""
        configs = cast(list[LocalModelConfig], [replica_config.unpack() for replica_config in replica_configs])
        engines = self._create_engines(configs, gpu_memory_fractions)
        for replica_config, engine in zip(replica_configs, engines, strict=True):
            self._engines[cast(LocalModelConfig, replica_config.model)] = engine

    def count_pending_prompts(self) -> int:
        return sum(self._pending_counts)

    def generate(self, config: LocalModelConfig, prompts: Sequence[str]) -> list[Completion]:
        engine = self._engines[config]
        self._pending_counts.append(len(prompts))
        try:
            futures = list(map(engine.submit_request, prompts))
            while wait(futures, HEALTH_POLL_INTERVAL_S).not_done:
                if error := engine.get_fatal_error(STEP_TIMEOUT_S):
                    raise UnavailableError(f"{error} Rerun the same command to resume.")
            return [future.result() for future in futures]
        finally:
            self._pending_counts.remove(len(prompts))

    def _create_engines(
        self, configs: Sequence[LocalModelConfig], gpu_memory_fractions: Sequence[float]
    ) -> list[AsyncEngine]:
        return list(map(AsyncEngine, load_assigned_engines(configs, gpu_memory_fractions)))
