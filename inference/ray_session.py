"""Decide whether an offline job uses Ray, and connect for its duration. Importing this module does not import Ray."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from ..errors import PlacementError
from ..runtime.compat import find_started_cluster
from ..utils.nvidia import list_visible_gpus
from ..utils.signals import set_signal_handler


def has_ray_cluster() -> bool:
    """Return whether `connect_to_ray` would use a running Ray. Ray is imported only if this node has a raylet."""
    if _is_connected():
        return True
    if address := os.environ.get("RAY_ADDRESS"):
        return address != "local"
    has_raylet = any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"]))
    return has_raylet and find_started_cluster() is not None


def _is_connected() -> bool:
    return bool((ray := sys.modules.get("ray")) and ray.is_initialized())


def count_ray_gpus(gpus: int | None) -> int:
    """Return the number of GPUs that a job can reserve: `gpus`, or by default all that no application has reserved.

    It joins a running Ray, but starts none. Raise PlacementError if a single node has fewer than `gpus`.
    """
    if gpus is not None and gpus < 0:
        raise PlacementError(f"gpus is {gpus}; it must be 0 or more.")
    if gpus == 0 or not (gpus or list_visible_gpus() or has_ray_cluster()):
        return 0
    import ray

    from ..runtime.connection import join_running_cluster
    from ..runtime.resources import LocalRuntime, detect_runtime

    join_running_cluster()
    if not isinstance(runtime := detect_runtime(), LocalRuntime):
        return gpus or int(ray.available_resources().get("GPU", 0))
    node = runtime.resources
    if gpus:
        (node.exclude_reserved_gpus() if node.gpu_count and ray.is_initialized() else node).check_gpu_count(gpus)
        return gpus
    return min(node.gpu_count, int(ray.available_resources().get("GPU", 0))) if ray.is_initialized() else node.gpu_count


@contextmanager
def restore_ray_connection() -> Iterator[None]:
    """Undo a `ray.init` inside the block: disconnect, stop a Ray that it started, and restore the signal handlers."""
    was_connected, handler = _is_connected(), signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if not was_connected and _is_connected():
            sys.modules["ray"].shutdown(wait_for_processes=True)
            set_signal_handler(signal.SIGTERM, handler)
