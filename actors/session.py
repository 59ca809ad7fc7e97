"""Serve a network for the duration of a `with` block."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console

from ..graphs.config.resolve import ResolvedNetwork
from ..runtime.tuning import skip_optional_imports
from ..utils.signals import interrupt_on_termination, restore_signal_handlers, set_signal_handler
from .settings import ServingSettings

if TYPE_CHECKING:
    from ray.serve.handle import DeploymentHandle

OFFLINE_TIMEOUT_S = 3_600
"""The request timeout of a private deployment, where a slow request delays no other client."""


@contextmanager
def serve_temporarily(
    resolved: ResolvedNetwork | Sequence[ResolvedNetwork],
    host: str = "127.0.0.1",
    port: int | None = None,
    **settings: Any,
) -> Iterator["DeploymentHandle"]:
    """Deploy networks, yield their handle, and remove the deployment on exit.

    The arguments are those of `deploy`. Ray is shut down on exit, unless it was initialized on entry. In the main
    thread, SIGHUP and SIGTERM raise `KeyboardInterrupt` inside the block, so that they also lead to the clean-up.
    An ignored SIGHUP, as under `nohup`, stays ignored.
    """
    skip_optional_imports()  # It must precede the import of Ray Serve.
    import ray
    from ray import serve

    from ..runtime.connection import block_sigterm, connect_to_ray
    from .deployment import prepare_deployment, run_deployment

    name = f"slmnet-{os.getpid()}"
    with restore_signal_handlers(signal.SIGINT, signal.SIGTERM), interrupt_on_termination(), ExitStack() as cleanup:
        if not ray.is_initialized():
            cleanup.callback(ray.shutdown, wait_for_processes=True)
        plan = prepare_deployment(resolved, ServingSettings.from_options(**settings), name, host, port)
        if ray.is_initialized():  # The cluster outlives this block.
            cleanup.callback(serve.delete, name)
        # Runs first on exit: a second Ctrl-C must not interrupt the clean-up.
        cleanup.callback(set_signal_handler, signal.SIGINT, signal.SIG_IGN)
        with Console(stderr=True).status("Starting Ray and loading the models"):
            if port is not None:
                # systemd sends SIGTERM to every process of a service. Ray's must keep running while the server drains.
                with block_sigterm():
                    connect_to_ray()
            handle = run_deployment(plan, name, host, port)
        set_signal_handler(signal.SIGTERM, signal.default_int_handler)  # After `ray.init`, which sets its own.
        yield handle
