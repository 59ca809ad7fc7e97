"""Coalesce concurrent calls of a deployment into batches, since a Serve call costs over a millisecond of CPU time.

A batch is one streaming call. Its calls run concurrently, and each returns, fails or is cancelled independently.
"""

import asyncio
import itertools
import logging
import math
import secrets
import traceback
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ray.exceptions import RayTaskError
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from ..errors import UnavailableError
from ..runtime import compat
from ..utils.batching import split_by_size
from .autoscaling import BATCHED_CALLS_METRIC

MAX_BATCH_CALLS = 64
MAX_BATCH_SIZE = 4 * 2**20
"""The limit of the sum of the calls' `size`. A larger call is sent alone."""
INTERVAL_PER_CALL_S, MAX_INTERVAL_S = 0.00025, 0.05
"""The minimum time between two batches is proportional to the ongoing calls, so it is 0 when there are none."""
MIN_BATCHES_PER_REPLICA = 2
"""Serve balances batches and not calls, so one batch must not hold a replica's whole share of the calls."""
CANCEL_RETRY_INTERVAL_S = 1.0

logger = logging.getLogger("ray.serve")


Outcome = tuple[int, Any, RayTaskError | None]
"""A call's index in its batch, and its result or error."""


class BatchId(NamedTuple):
    client_id: str
    number: int


@dataclass(eq=False)
class _Call:
    arguments: tuple[Any, ...]
    size: int
    future: asyncio.Future[Any] = field(default_factory=asyncio.Future)

    def set_outcome(self, result: Any = None, error: BaseException | None = None) -> None:
        if not self.future.done():
            self.future.set_result(result) if error is None else self.future.set_exception(error)

    def fail_if_unanswered(self) -> None:
        """A cancellation in the replica must not look to the caller like a cancellation of its own task."""
        if not self.future.done():
            self.future.set_exception(UnavailableError("the replica cancelled the call"))


class BatchingClient:
    """Calls the method `method_name` of a `BatchingDeployment`. Use it from one event loop.

    `count_other_requests` replaces the client's own ongoing calls as the measure of load. A fast deployment has few
    of those, however many requests pass through it.
    """

    def __init__(
        self, handle: DeploymentHandle, method_name: str, count_other_requests: Callable[[], int] | None = None
    ) -> None:
        self._measure_load = count_other_requests or (lambda: self._num_sent_calls)
        self._handle, self._method_name = handle.options(method_name=method_name, stream=False), method_name
        self._batch_handle = handle.options(method_name="call_batch", stream=True)
        self._client_id, self._batch_numbers = secrets.token_hex(16), itertools.count()
        self._waiting: list[_Call] = []
        self._unanswered_calls: dict[BatchId, dict[int, _Call]] = {}
        self._num_sent_calls, self._last_send_time = 0, -math.inf
        self._tasks: set[asyncio.Task[None]] = set()
        """The event loop has only a weak reference to a task."""

    @property
    def num_ongoing_calls(self) -> int:
        return self._num_sent_calls + len(self._waiting)

    def submit_call(self, *arguments: Any, size: int = 0) -> asyncio.Future[Any]:
        """Cancelling the future cancels the call. `size` is the approximate length of `arguments` in characters."""
        if not self._waiting:
            loop = asyncio.get_running_loop()
            interval_s = min(self._measure_load() * INTERVAL_PER_CALL_S, MAX_INTERVAL_S)
            delay_s = self._last_send_time + interval_s - loop.time()
            # In a request's context, Serve would cancel the whole batch together with that request.
            loop.call_later(max(delay_s, 0), self._send_waiting_calls, context=Context())
        self._waiting.append(call := _Call(arguments, size))
        return call.future

    def _send_waiting_calls(self) -> None:
        calls, self._waiting = [call for call in self._waiting if not call.future.done()], []
        self._num_sent_calls += len(calls)
        self._last_send_time = asyncio.get_running_loop().time()
        for call in calls:
            call.future.add_done_callback(self._count_finished_call)
        for batch in self._split_calls(calls):
            self._start_task(self._send_batch(batch) if len(batch) > 1 else self._send_call(batch[0]))

    def _count_finished_call(self, future: asyncio.Future[Any]) -> None:
        self._num_sent_calls -= 1

    def _split_calls(self, calls: list[_Call]) -> Iterator[list[_Call]]:
        max_calls = MAX_BATCH_CALLS
        if (replica_count := compat.count_replicas(self._handle)) > 1:
            max_calls = min(max_calls, math.ceil(self._num_sent_calls / (MIN_BATCHES_PER_REPLICA * replica_count)))
        return split_by_size(calls, lambda call: call.size, MAX_BATCH_SIZE, max_calls)

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine, context=Context()))
        task.add_done_callback(self._tasks.discard)

    async def _send_call(self, call: _Call) -> None:
        """A call without a stream has less latency."""
        try:
            response: Any = self._handle.remote(*call.arguments)
            call.future.add_done_callback(lambda future: future.cancelled() and response.cancel())
            call.set_outcome(await response)
        except Exception as error:
            call.set_outcome(error=error)
        finally:
            call.fail_if_unanswered()

    async def _send_batch(self, calls: list[_Call]) -> None:
        batch_id = BatchId(self._client_id, next(self._batch_numbers))
        unanswered = self._unanswered_calls[batch_id] = dict(enumerate(calls))
        is_cancelling = False

        def handle_cancellation(future: asyncio.Future[Any]) -> None:
            nonlocal is_cancelling
            if future.cancelled() and not is_cancelling:
                is_cancelling = True
                self._start_task(propagate_cancellations())

        async def propagate_cancellations() -> None:
            """Repeat until the replica confirms, since a cancellation may arrive before its batch."""
            nonlocal is_cancelling
            while indices := [index for index, call in unanswered.items() if call.future.cancelled()]:
                if len(indices) == len(unanswered):
                    return response.cancel()
                if not await self._cancel_calls(batch_id, indices):
                    await asyncio.sleep(CANCEL_RETRY_INTERVAL_S)
                    continue
                for index in indices:
                    unanswered.pop(index, None)
            is_cancelling = False

        try:
            response: Any = self._batch_handle.remote(batch_id, self._method_name, [call.arguments for call in calls])
            for call in calls:
                call.future.add_done_callback(handle_cancellation)
            async for message in response:
                self._deliver_outcomes(message)
        except Exception as error:
            for call in calls:
                call.set_outcome(error=error)
        finally:
            for call in self._unanswered_calls.pop(batch_id).values():
                call.fail_if_unanswered()
            unanswered.clear()

    def _deliver_outcomes(self, message: dict[BatchId, list[Outcome]]) -> None:
        for batch_id, outcomes in message.items():
            for index, result, error in outcomes:
                if call := self._unanswered_calls.get(batch_id, {}).pop(index, None):
                    call.set_outcome(result, None if error is None else error.as_instanceof_cause())

    async def _cancel_calls(self, batch_id: BatchId, indices: list[int]) -> bool:
        """Return whether a replica has the batch. Serve cannot address the replica that it chose."""
        with suppress(TimeoutError, DeploymentUnavailableError):
            response = self._handle.broadcast("cancel_calls", batch_id, indices)
            return True in await response.results_async(timeout_s=CANCEL_RETRY_INTERVAL_S, return_exceptions=True)
        return False


@dataclass
class _RunningBatch:
    tasks: dict[int, asyncio.Task[None]] = field(default_factory=dict)
    unsent_outcomes: list[Outcome] = field(default_factory=list)
    unconfirmed_outcomes: list[Outcome] = field(default_factory=list)
    """Sent on another batch's stream, which the client may have cancelled. The last message repeats them."""


class BatchingDeployment:
    """The base class of a deployment that a `BatchingClient` calls. The methods that it calls must be async."""

    def __init__(self) -> None:
        self._batches: dict[BatchId, _RunningBatch] = {}

    async def call_batch(
        self, batch_id: BatchId, method_name: str, calls: list[tuple[Any, ...]]
    ) -> AsyncIterator[dict[BatchId, list[Outcome]]]:
        """Yield the outcomes of the calls as they finish."""
        method, has_changed = getattr(self, method_name), asyncio.Event()
        batch = self._batches[batch_id] = _RunningBatch()

        async def run_call(index: int) -> None:
            try:
                outcome = index, await method(*calls[index]), None
            except Exception as error:  # As Serve logs and wraps the error of a separate call.
                logger.exception("A call of %s failed.", method_name)
                outcome = index, None, RayTaskError(method_name, traceback.format_exc(), error)
            batch.unsent_outcomes.append(outcome)

        def start_call(index: int) -> None:
            task = batch.tasks[index] = asyncio.create_task(run_call(index))
            task.add_done_callback(lambda _: (batch.tasks.pop(index), has_changed.set()))

        for index in range(len(calls)):
            start_call(index)
        try:
            while batch.tasks or batch.unsent_outcomes or batch.unconfirmed_outcomes:
                await has_changed.wait()
                has_changed.clear()
                if not batch.tasks:
                    batch.unsent_outcomes += batch.unconfirmed_outcomes
                    batch.unconfirmed_outcomes = []
                if batch.unsent_outcomes:
                    yield self._build_message(batch_id)
        finally:
            for task in self._batches.pop(batch_id).tasks.values():
                task.cancel()

    def _build_message(self, batch_id: BatchId) -> dict[BatchId, list[Outcome]]:
        """An engine step finishes calls of many batches, so one message takes those of all the client's batches."""
        message = {}
        for other_id, batch in self._batches.items():
            is_carried = other_id != batch_id and other_id.client_id == batch_id.client_id and bool(batch.tasks)
            if batch.unsent_outcomes and (is_carried or other_id == batch_id):
                message[other_id], batch.unsent_outcomes = batch.unsent_outcomes, []
                batch.unconfirmed_outcomes += message[other_id] if is_carried else []
        return message

    async def cancel_calls(self, batch_id: BatchId, indices: list[int]) -> bool:
        """Return whether this replica has the batch."""
        tasks = self._batches[batch_id].tasks if batch_id in self._batches else {}
        for index in tasks.keys() & indices:
            tasks[index].cancel()
        return bool(tasks)

    async def record_autoscaling_stats(self) -> dict[str, float]:
        """Serve calls this. It counts a batch as one ongoing request."""
        return {BATCHED_CALLS_METRIC: sum(max(len(batch.tasks) - 1, 0) for batch in self._batches.values())}
