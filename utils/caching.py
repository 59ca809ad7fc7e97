"""Cache functions of users' text in bounded memory."""

from collections.abc import Callable
from functools import lru_cache, wraps

MAX_CACHED_LENGTH = 1_000
"""In characters. A cache keeps its keys alive, and one word or cell may be as long as a whole context."""


def cache_short_texts[T](max_count: int) -> Callable[[Callable[[str], T]], Callable[[str], T]]:
    """Like `lru_cache`, except that a text longer than `MAX_CACHED_LENGTH` bypasses the cache."""

    def decorate(function: Callable[[str], T]) -> Callable[[str], T]:
        cached_function = lru_cache(max_count)(function)
        return wraps(function)(lambda text: cached_function(text) if len(text) <= MAX_CACHED_LENGTH else function(text))

    return decorate
