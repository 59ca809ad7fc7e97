import signal

import pytest

from slmnet.utils.signals import interrupt_on_termination, restore_signal_handlers


@pytest.mark.parametrize(
    ("handler", "expected"), [(signal.SIG_DFL, signal.default_int_handler), (signal.SIG_IGN, signal.SIG_IGN)]
)
def test_sighup_interrupts_unless_it_is_ignored(handler, expected):
    with restore_signal_handlers(signal.SIGHUP):
        signal.signal(signal.SIGHUP, handler)
        with interrupt_on_termination():
            assert signal.getsignal(signal.SIGHUP) == expected
        assert signal.getsignal(signal.SIGHUP) == handler
