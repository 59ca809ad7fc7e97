"""The Serve deployments of local and remote models."""

import asyncio
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import cast

import ray

from ..engines.async_engine import AsyncEngine
from ..engines.config import CPU_CONFIG
from ..models.completion import Completion
from ..models.config import LocalModelConfig, RemoteModelConfig
from ..runtime.artifacts import ReplicaConfig
from ..runtime.compat import get_cpu_count
from ..runtime.engine_loader import load_assigned_engines, load_remote_engine
from ..runtime.resources import get_assigned_device, get_session_directory
from .rollout import NetworkVersion, VersionedDeployment


class ModelDeployment(VersionedDeployment):
    """Runs an engine for each model on the replica's device. Several models use one copy of their base's weights."""

    def __init__(
        self, replica_configs: dict[str, ReplicaConfig], version: NetworkVersion, step_timeout_s: float
    ) -> None:
        super().__init__(version)
        configs = cast(list[LocalModelConfig], [replica_config.unpack() for replica_config in replica_configs.values()])
        self.step_timeout_s = step_timeout_s
        self.engines = dict(zip(replica_configs, self._load_engines(configs), strict=True))
        self._wait_for_peers()

    async def complete(self, version: NetworkVersion, prompt: str, model_key: str | None = None) -> Completion:
        """`model_key` is needed only if the deployment has several models."""
        self._check_version(version)
        engine = self.engines[model_key or next(iter(self.engines))]
        return await asyncio.wrap_future(engine.submit_request(prompt))

    async def check_health(self) -> None:
        for engine in self.engines.values():
            _exit_if_failed(engine, self.step_timeout_s)

    def _load_engines(self, configs: list[LocalModelConfig]) -> list[AsyncEngine]:
        context = ray.get_runtime_context()
        engines = load_assigned_engines(configs, [context.get_assigned_resources().get("GPU", 1)] * len(configs))
        if get_assigned_device().type == "cuda":
            return list(map(AsyncEngine, engines))
        from ..engines.cpu.thread_allocator import ThreadAllocator  # Only a model's replica imports torch.

        allocator = ThreadAllocator(get_session_directory() / "slmnet-busy" / context.get_node_id(), get_cpu_count())
        for engine in engines:
            allocator.register_hooks(engine.model)
        return [AsyncEngine(engine, allocator.mark_busy) for engine in engines]


def _exit_if_failed(engine: AsyncEngine, step_timeout_s: float) -> None:
    if error := engine.get_fatal_error(step_timeout_s):
        # If this raised, Serve would route to the replica for two more checks, and then wait for its hung requests.
        logging.getLogger("ray.serve").critical("%s This replica exits, so that it is replaced.", error)
        os._exit(1)


class RemoteModelDeployment(VersionedDeployment):
    """Calls an OpenAI-compatible endpoint."""

    def __init__(self, replica_config: ReplicaConfig, version: NetworkVersion) -> None:
        super().__init__(version)
        config = replica_config.unpack()
        assert isinstance(config, RemoteModelConfig)
        self.engine = load_remote_engine(config)
        self.executor = ThreadPoolExecutor(CPU_CONFIG.max_num_seqs)
        self._wait_for_peers()

    async def complete(self, version: NetworkVersion, prompt: str, timeout_s: float) -> Completion:
        self._check_version(version)
        deadline, cancelled = time.monotonic() + timeout_s, Event()
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self.executor, lambda: self.engine.complete_prompt(prompt, deadline - time.monotonic(), cancelled)
            )
        finally:
            cancelled.set()
