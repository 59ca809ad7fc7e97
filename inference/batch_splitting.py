"""Split a stream into batches that are bounded by their number of items and by the length of their text."""

from collections.abc import Callable, Iterable, Iterator


def iter_batches[T](
    items: Iterable[T], max_count: int, max_chars: int, count_chars: Callable[[T], int]
) -> Iterator[list[T]]:
    """A batch ends with the item at which it reaches `max_count` items or `max_chars` characters."""
    batch, char_count = [], 0
    for item in items:
        batch.append(item)
        char_count += count_chars(item)
        if len(batch) == max_count or char_count >= max_chars:
            yield batch
            batch, char_count = [], 0
    if batch:
        yield batch
