"""The recent requests of a network, in bounded memory, so that feedback can refer to them by id."""

import sys
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import chain

from ..data.example import Query
from ..graphs import Answer
from ..utils.batching import split_by_size
from ..utils.jsonl import format_current_time
from .shared_state import LocalState

MAX_QUERIES, MAX_QUERY_BYTES = 50_000, 64 * 2**20
MAX_REVIEW_ITEMS, MAX_REVIEW_BYTES = 1_000, 32 * 2**20
HANDOVER_PART_BYTES = 2**20
"""The receiver's allocator retains about twice the size of the largest message, and its event loop stalls for it."""


@dataclass(frozen=True)
class ReviewItem:
    """A request whose status is not `answered`, and that nobody has corrected."""

    id: str
    time: str
    input: str
    context: str
    answer: Answer

    @property
    def query(self) -> Query:
        return Query(self.input, self.context)


type StatePart = tuple[dict[str, Query], list[ReviewItem]]


class RecentAnswers:
    """One replica's part. The review queue has its own limits, so that `answered` requests evict none of its items."""

    def __init__(self) -> None:
        self._queries = _BoundedCache[str, Query](MAX_QUERIES, MAX_QUERY_BYTES)
        self._review_items = _BoundedCache[Query, ReviewItem](MAX_REVIEW_ITEMS, MAX_REVIEW_BYTES)
        self._answered_times = _BoundedCache[int, str](MAX_QUERIES, MAX_QUERY_BYTES)
        """When each query was last `answered`, which supersedes an earlier review item of any replica.

        The key is the query's hash, since the query would keep its text in memory after `_queries` has evicted it.
        """

    def add_answer(self, answer_id: str, query: Query, answer: Answer) -> None:
        """The answer replaces the review item of an earlier request with an equal `query`."""
        size_bytes = _get_size_bytes(query)
        self._queries.put_value(answer_id, query, size_bytes)
        if answer.status == "answered":
            self.remove_review_items([query])
            self._answered_times.put_value(hash(query), format_current_time(), 0)
        else:
            item = ReviewItem(answer_id, format_current_time(), query.input, query.context, answer)
            self._review_items.put_value(query, item, size_bytes)

    def find_query(self, answer_id: str) -> Query | None:
        review_queries = (item.query for item in self._review_items if item.id == answer_id)
        return self._queries.get_value(answer_id) or next(review_queries, None)

    def list_review_items(self) -> list[ReviewItem]:
        """Return the newest first."""
        return list(self._review_items)

    def remove_review_items(self, queries: list[Query]) -> None:
        for query in queries:
            self._review_items.remove_value(query)

    def list_superseded_queries(self, item_times: dict[Query, str]) -> list[Query]:
        """Return the queries that were `answered` after the time of their review item."""
        get_answered_time = self._answered_times.get_value
        return [query for query, time in item_times.items() if (get_answered_time(hash(query)) or "") > time]

    def export_state(self) -> list[StatePart]:
        """Return the review queue first, so that an interrupted handover is less likely to lose it."""
        review_parts = [({}, list(items.values())) for items in self._review_items.split_entries(HANDOVER_PART_BYTES)]
        return [*review_parts, *((queries, []) for queries in self._queries.split_entries(HANDOVER_PART_BYTES))]

    def import_state(self, part: StatePart) -> None:
        queries, items = part
        for answer_id, query in queries.items():
            self._queries.put_value(answer_id, query, _get_size_bytes(query))
        for item in reversed(merge_review_items([self.list_review_items(), items]) if items else []):
            self._review_items.put_value(item.query, item, _get_size_bytes(item.query))


class SharedRecentAnswers:
    """The recent answers of all graph replicas. New ones are added to `local`."""

    def __init__(self, shared_state: LocalState) -> None:
        self.local = local = RecentAnswers()
        self._find_queries = shared_state.share_function("find_query", local.find_query)
        self._list_items = shared_state.share_function("list_review_items", local.list_review_items)
        self._list_superseded = shared_state.share_function("list_superseded", local.list_superseded_queries)
        self.remove_review_items = shared_state.share_function("remove_review_items", local.remove_review_items)
        shared_state.share_handover("recent_answers", local.export_state, local.import_state)

    async def find_query(self, answer_id: str) -> Query | None:
        return self.local.find_query(answer_id) or next(filter(None, await self._find_queries(answer_id)), None)

    async def list_review_items(self) -> list[ReviewItem]:
        """Return the newest first."""
        items = merge_review_items(await self._list_items())
        superseded = set(chain(*await self._list_superseded({item.query: item.time for item in items})))
        if superseded:
            await self.remove_review_items(list(superseded))
        return [item for item in items if item.query not in superseded][:MAX_REVIEW_ITEMS]


def merge_review_items(queues: list[list[ReviewItem]]) -> list[ReviewItem]:
    """Return the newest item of each query, newest first."""
    newest_items: dict[Query, ReviewItem] = {}
    for item in sorted(chain(*queues), key=lambda item: item.time, reverse=True):
        newest_items.setdefault(item.query, item)
    return list(newest_items.values())


def _get_size_bytes(query: Query) -> int:
    return sys.getsizeof(query.input) + sys.getsizeof(query.context)


class _BoundedCache[Key: Hashable, Value]:
    """Evicts the oldest values beyond `max_count` or `max_bytes`. Iteration yields the newest value first."""

    def __init__(self, max_count: int, max_bytes: int) -> None:
        self._max_count, self._max_bytes, self._size_bytes = max_count, max_bytes, 0
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()

    def __iter__(self) -> Iterator[Value]:
        return (value for value, _ in reversed(self._entries.values()))

    def split_entries(self, max_bytes: int) -> Iterator[dict[Key, Value]]:
        """Yield the oldest entries first. An entry that is larger than `max_bytes` is yielded alone."""
        for keys in split_by_size(self._entries, lambda key: self._entries[key][1], max_bytes):
            yield {key: self._entries[key][0] for key in keys}

    def get_value(self, key: Key) -> Value | None:
        return self._entries[key][0] if key in self._entries else None

    def put_value(self, key: Key, value: Value, size_bytes: int) -> None:
        self.remove_value(key)
        self._entries[key] = value, size_bytes
        self._size_bytes += size_bytes
        while len(self._entries) > self._max_count or self._size_bytes > self._max_bytes:
            self.remove_value(next(iter(self._entries)))

    def remove_value(self, key: Key) -> None:
        if entry := self._entries.pop(key, None):
            self._size_bytes -= entry[1]
