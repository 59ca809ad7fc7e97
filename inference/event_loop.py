"""An event loop that reports when it is idle, which is how an offline runner knows that a batch is complete."""

import asyncio
import selectors
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor


class _IdleSelector(selectors.DefaultSelector):
    """An event loop selects with a timeout of 0 while a callback is ready, so any other timeout means that none is."""

    def __init__(self) -> None:
        super().__init__()
        self.idle_waiters: list[asyncio.Future[None]] = []
        self.executor_calls: set[asyncio.Future] = set()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout != 0 and self.idle_waiters and not self.executor_calls:
            while self.idle_waiters:
                if not (waiter := self.idle_waiters.pop()).cancelled():
                    waiter.set_result(None)
            timeout = 0
        return super().select(timeout)


class _IdleAwareLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.idle_selector = _IdleSelector()
        super().__init__(self.idle_selector)

    def run_in_executor[*Args, T](
        self, executor: Executor | None, func: Callable[[*Args], T], *args: *Args
    ) -> asyncio.Future[T]:
        """The loop is not idle while a thread works for it, for example on the prompt of a long document."""
        call = super().run_in_executor(executor, func, *args)
        self.idle_selector.executor_calls.add(call)
        call.add_done_callback(self.idle_selector.executor_calls.discard)
        return call


async def _wait_until_idle() -> None:
    """Wait until no other task of `run_concurrently` can make progress. In any other event loop, return at once."""
    if isinstance(loop := asyncio.get_running_loop(), _IdleAwareLoop):
        loop.idle_selector.idle_waiters.append(waiter := loop.create_future())
        await waiter


class IdleFlusher[T]:
    """Makes one call for all tasks that wait for it, once no other task can make progress."""

    def __init__(self) -> None:
        self._task: asyncio.Task[T] | None = None

    async def wait_for_flush(self, flush: Callable[[], T]) -> T:
        """Schedule `flush`, unless a call is already scheduled, and return the result of that call."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._flush_when_idle(flush))
        return await self._task

    async def _flush_when_idle(self, flush: Callable[[], T]) -> T:
        await _wait_until_idle()
        return flush()


def run_concurrently[T](awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Run `awaitables` in a new event loop, so that their model calls are batched, and return the results in order."""

    async def gather_results() -> list[T]:
        return await asyncio.gather(*awaitables)

    def run_loop() -> list[T]:
        with asyncio.Runner(loop_factory=_IdleAwareLoop) as runner:
            # `runner.run` would defer Ctrl-C until the next await, which is after a model's last batch.
            return runner.get_loop().run_until_complete(gather_results())

    if not _has_running_loop():
        return run_loop()
    with ThreadPoolExecutor(1) as executor:  # A thread can run only one loop, and a notebook already runs one.
        return executor.submit(run_loop).result()


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
