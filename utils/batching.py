"""Split items into batches whose total size stays within a limit."""

import math
from collections.abc import Callable, Iterable, Iterator


def split_by_size[T](
    items: Iterable[T], get_size: Callable[[T], int], max_size: int, max_count: float = math.inf
) -> Iterator[list[T]]:
    """Keep the order of `items`. One that is larger than `max_size` is a batch by itself."""
    batch, batch_size = [], 0
    for item in items:
        size = get_size(item)
        if batch and (len(batch) == max_count or batch_size + size > max_size):
            yield batch
            batch, batch_size = [], 0
        batch.append(item)
        batch_size += size
    if batch:
        yield batch
