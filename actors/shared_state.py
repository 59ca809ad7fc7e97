"""The interface to state that all graph replicas share, and its implementation for one process without Ray."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

Counts = Mapping[str, float]


class Gauge:
    """A number to which each replica contributes for as long as it is alive."""

    _value = 0

    def add(self, amount: int) -> None:
        self._value += amount

    def get_total(self) -> int:
        return self._value


class LocalState:
    """`ReplicaGroup` extends each operation to the other replicas. A `name` identifies the same object in each."""

    def __init__(self) -> None:
        self._functions: dict[str, Callable[..., Any]] = {}

    def create_gauge(self, name: str) -> Gauge:
        return Gauge()

    def create_lock(self, name: str) -> Callable[[], AbstractAsyncContextManager[Any]]:
        """Return a function whose result holds the lock for an `async with` block."""
        lock = asyncio.Lock()
        return lambda: lock

    def share_function(
        self, name: str, function: Callable[..., Any], has_timeout: bool = True
    ) -> Callable[..., Awaitable[list[Any]]]:
        """Return a function that calls `function` in every replica, and returns the results of those that respond."""

        async def call_all_replicas(*arguments: Any) -> list[Any]:
            local_result, peer_results = await asyncio.gather(
                self.call_local_function(name, *arguments), self._call_peers(name, arguments, has_timeout)
            )
            return [local_result, *peer_results]

        self._functions[name] = function
        return call_all_replicas

    def share_counts(self, name: str, get_counts: Callable[[], Counts]) -> Callable[[], Awaitable[Counts]]:
        """Return a function that sums `get_counts()` over the replicas. No sum decreases when a replica stops."""

        async def sum_counts() -> Counts:
            return get_counts()

        return sum_counts

    def share_handover[Part](
        self, name: str, export_state: Callable[[], list[Part]], import_state: Callable[[Part], None]
    ) -> None:
        """When this replica is stopped, each part from `export_state` goes to the `import_state` of another one."""

    async def call_local_function(self, name: str, *arguments: Any) -> Any:
        result = self._functions[name](*arguments)
        return await result if inspect.isawaitable(result) else result

    async def _call_peers(self, name: str, arguments: tuple[Any, ...], has_timeout: bool) -> list[Any]:
        return []
