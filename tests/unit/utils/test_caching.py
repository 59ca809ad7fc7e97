import pytest

from slmnet.utils.caching import MAX_CACHED_LENGTH, cache_short_texts


@pytest.mark.parametrize(("length", "expected_call_count"), [(MAX_CACHED_LENGTH, 1), (MAX_CACHED_LENGTH + 1, 2)])
def test_only_a_short_text_is_cached(length, expected_call_count):
    calls = []
    get_length = cache_short_texts(8)(lambda text: calls.append(text) or len(text))
    assert [get_length("x" * length) for _ in range(2)] == [length, length]
    assert len(calls) == expected_call_count
