"""Run a network of encoders in this process. Ray Serve takes several times as long per request as an encoder does."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from ..graphs.config.resolve import ResolvedNetwork
from ..models.config import RemoteModelConfig
from ..runtime.engine_loader import load_engine, load_remote_engine
from ..utils.nvidia import list_visible_gpus
from ..utils.signals import interrupt_on_termination
from .batch_runner import BatchRunner
from .out_of_fold_engine import BatchEngine
from .ray_session import has_ray_cluster


def can_run_in_process(resolved: ResolvedNetwork, gpus: int | None) -> bool:
    """Return whether every model is an encoder or a remote fallback, on one device, and no Ray cluster is in use."""
    encoder_names = {name for name, config in resolved.local_configs.items() if config.is_encoder}
    if not encoder_names >= {*resolved.network.members, *resolved.local_configs}:
        return False
    visible_count = len(list_visible_gpus())
    return 0 <= (visible_count if gpus is None else gpus) <= min(visible_count, 1) and not has_ray_cluster()


@contextmanager
def open_encoder_runner(resolved: ResolvedNetwork, gpus: int | None) -> Iterator[BatchRunner]:
    """An encoder is loaded on first use. SIGHUP and SIGTERM raise `KeyboardInterrupt` inside the block."""
    resolved.download_models()
    configs = resolved.model_configs
    engines: dict[str, BatchEngine] = {
        name: load_remote_engine(item) for name, item in configs.items() if isinstance(item, RemoteModelConfig)
    }

    def get_engine(name: str) -> BatchEngine:
        if name not in engines:
            engines[name] = load_engine(resolved.local_configs[name], cpu=gpus == 0)
        return engines[name]

    try:
        with interrupt_on_termination():
            yield BatchRunner(resolved.network, get_engine)
    finally:
        gc.unfreeze()  # Reverts `load_engine`, since the process may be the caller's.
