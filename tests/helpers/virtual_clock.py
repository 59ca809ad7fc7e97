"""An event loop whose timers expire without waiting."""

import asyncio
import selectors


class VirtualClock(selectors.SelectSelector):
    """Replaces the `time` module of the code under test. As the loop's selector, it advances instead of blocking."""

    now = 0.0

    def monotonic(self):
        return self.now

    def select(self, timeout=None):
        self.now += timeout or 0
        return super().select(None if timeout is None else 0)

    def run(self, coroutine):
        loop = asyncio.SelectorEventLoop(self)
        loop.time = self.monotonic
        loop.run_in_executor = _run_synchronously  # Every timer would expire while the loop waits for a thread.
        return asyncio.run(coroutine, loop_factory=lambda: loop)


async def _run_synchronously(executor, function, *arguments):
    return function(*arguments)
