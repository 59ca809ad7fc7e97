"""The state that the replicas of the graph deployment have in common.

They all run on the head node, so limits, locks and counts are files in its Ray session directory. These files hold
only numbers. Users' text stays in each replica's memory, and the other replicas query it through Serve.
"""

import asyncio
import fcntl
import json
import logging
import mmap
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from ..runtime import compat
from ..utils.files import write_atomic
from ..utils.hashing import compute_digest
from .shared_state import Counts, Gauge, LocalState

MAX_SLOTS = 256
"""Well above `MAX_GRAPH_REPLICAS`, since the replicas of several versions overlap during rollouts."""
SLOT_BYTES = 8
LIVENESS_CHECK_INTERVAL_S = 0.5
LOCK_POLL_INTERVAL_S = 0.02
PEER_TIMEOUT_S = 5

logger = logging.getLogger(__name__)


class ReplicaGroup(LocalState):
    """One replica's view of the group `name`, whose files are in `directory`. `handle` is the graph deployment's.

    Each replica locks a numbered slot for its lifetime. A replacement takes the slot, and continues its counts.
    It also holds a shared lock on the counts directory of its version, which prevents the deletion of that directory.
    """

    def __init__(self, name: str, directory: Path, handle: DeploymentHandle, build_time: float) -> None:
        super().__init__()
        self._name, self._handle, self._build_time = name, handle, build_time
        self._directory = directory / compute_digest(name)
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        slot_locks = ((slot, _try_lock_slot(self._directory, slot)) for slot in range(MAX_SLOTS))
        self._slot, self._slot_lock = next((slot, lock) for slot, lock in slot_locks if lock)
        self._shutdown_callbacks: list[Callable[[], Awaitable[Any]]] = []
        self._version_lock = self._lock_counts_directory()
        self._delete_unused_counts()

    def create_gauge(self, name: str) -> Gauge:
        return _SharedGauge(self._directory / f"gauge-{compute_digest(name)}", self._slot)

    def create_lock(self, name: str) -> Callable[[], AbstractAsyncContextManager[Any]]:
        path, local_lock = self._directory / f"lock-{compute_digest(name)}", asyncio.Lock()

        @asynccontextmanager
        async def hold_lock() -> AsyncIterator[None]:
            async with local_lock:
                while not (file := _try_lock_file(path)):
                    await asyncio.sleep(LOCK_POLL_INTERVAL_S)
                with file:
                    yield

        return hold_lock

    def share_counts(self, name: str, get_counts: Callable[[], Counts]) -> Callable[[], Awaitable[Counts]]:
        def get_directory(build_time: float) -> Path:
            return self._get_counts_directory(build_time) / compute_digest(name)

        path = get_directory(self._build_time) / f"{self._slot}.json"
        inherited_counts = json.loads(path.read_bytes()) if path.exists() else {}

        def write_counts() -> float:
            counts = Counter[str](inherited_counts)
            counts.update(get_counts())
            write_atomic(path, json.dumps(counts))
            return self._build_time

        async def sum_counts() -> Counts:
            # During a rollout, every replica reports the newest version, so that the counts restart only once.
            totals = Counter[str]()
            for counts_path in sorted(get_directory(max(await write_all_counts())).glob("*.json")):
                totals.update(json.loads(counts_path.read_bytes()))
            return totals

        write_all_counts = self.share_function(f"counts/{name}", write_counts)
        self._shutdown_callbacks.append(lambda: self.call_local_function(f"counts/{name}"))
        return sum_counts

    def share_handover[Part](
        self, name: str, export_state: Callable[[], list[Part]], import_state: Callable[[Part], None]
    ) -> None:
        async def send_state() -> None:
            if compat.count_replicas(self._handle):
                handle: Any = self._handle.options(method_name="call_shared_function")
                for part in export_state():
                    await asyncio.wait_for(handle.remote(self._name, None, name, part), PEER_TIMEOUT_S)

        self.share_function(name, import_state)
        self._shutdown_callbacks.append(send_state)

    async def leave_group(self) -> None:
        """Leave this replica's counts and recent answers to the others. Call after its last request."""
        outcomes = await asyncio.gather(*(callback() for callback in self._shutdown_callbacks), return_exceptions=True)
        for error in (outcome for outcome in outcomes if isinstance(outcome, Exception)):
            logger.warning("A stopping graph replica could not hand over its state: %r", error)

    async def handle_peer_call(self, caller_slot: int | None, name: str, *arguments: Any) -> list[Any]:
        """Return a list of the result, which is empty for this replica's own call and for another version's name."""
        is_skipped = caller_slot == self._slot or name not in self._functions
        return [] if is_skipped else [await self.call_local_function(name, *arguments)]

    def _get_counts_directory(self, build_time: float) -> Path:
        return self._directory / "counts" / str(build_time)

    def _lock_counts_directory(self) -> IO[bytes]:
        directory = self._get_counts_directory(self._build_time)
        directory.mkdir(parents=True, exist_ok=True)
        file = (directory / "lock").open("ab")
        fcntl.flock(file, fcntl.LOCK_SH)
        return file

    def _delete_unused_counts(self) -> None:
        """Delete the counts of older versions that have no replica. A rollback may restore any other version."""
        for directory in self._directory.glob("counts/*"):
            with suppress(OSError):  # Another replica is deleting the directory.
                if float(directory.name) < self._build_time and (lock := _try_lock_file(directory / "lock")):
                    with lock:
                        shutil.rmtree(directory)

    async def _call_peers(self, name: str, arguments: tuple[Any, ...], has_timeout: bool) -> list[Any]:
        try:
            response = self._handle.broadcast("call_shared_function", self._name, self._slot, name, *arguments)
            timeout_s = PEER_TIMEOUT_S if has_timeout else None
            outcomes = await response.results_async(timeout_s=timeout_s, return_exceptions=True)
        except (TimeoutError, RayError, RayServeException) as error:
            logger.warning("The other graph replicas did not respond to %s: %r", name, error)
            return []
        return [result for outcome in outcomes if isinstance(outcome, list) for result in outcome]


class _SharedGauge(Gauge):
    """An array in shared memory, in which each replica writes only the value of its slot."""

    def __init__(self, path: Path, slot: int) -> None:
        self._directory, self._slot, self._last_check_time = path.parent, slot, time.monotonic()
        with path.open("a+b") as file:
            file.truncate(MAX_SLOTS * SLOT_BYTES)
            self._values = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        self._values[slot] = 0

    def add(self, amount: int) -> None:
        self._values[self._slot] += amount

    def get_total(self) -> int:
        if time.monotonic() - self._last_check_time >= LIVENESS_CHECK_INTERVAL_S:
            self._last_check_time = time.monotonic()
            self._clear_dead_slots()
        return sum(self._values)

    def _clear_dead_slots(self) -> None:
        for slot, value in enumerate(self._values):
            if value and (lock := _try_lock_slot(self._directory, slot)):
                with lock:
                    self._values[slot] = 0


def _try_lock_slot(directory: Path, slot: int) -> IO[bytes] | None:
    return _try_lock_file(directory / f"slot-{slot}")


def _try_lock_file(path: Path) -> IO[bytes] | None:
    """Return the locked file, or None if it is locked already. Closing it, or exiting, releases the lock."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
