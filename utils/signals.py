"""Change signal handlers for the duration of a `with` block. Outside the main thread, these functions do nothing."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


def set_signal_handler(signal_number: int, handler: Any) -> None:
    """None is a handler that was not set from Python and cannot be restored."""
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal_number, handler)


@contextmanager
def restore_signal_handlers(*signal_numbers: int) -> Iterator[None]:
    with ExitStack() as cleanup:
        for signal_number in signal_numbers:
            cleanup.callback(set_signal_handler, signal_number, signal.getsignal(signal_number))
        yield


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """SIGHUP and SIGTERM raise `KeyboardInterrupt` inside the block, unless they have a handler or are ignored."""
    signal_numbers = [
        number for number in (signal.SIGHUP, signal.SIGTERM) if signal.getsignal(number) == signal.SIG_DFL
    ]
    with restore_signal_handlers(*signal_numbers):
        for signal_number in signal_numbers:
            set_signal_handler(signal_number, signal.default_int_handler)
        yield
