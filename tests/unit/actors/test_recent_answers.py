"""The memory limits of the recent requests."""

import weakref

import pytest

from slmnet.actors import recent_answers
from slmnet.graphs import Answer
from slmnet.tasks import Query


def add_answers(status, queries, recent=None):
    """Each answer's id is its input."""
    recent = recent or recent_answers.RecentAnswers()
    answer = Answer(status=status, value="x", display="x", output="x", confidence=0.5, ms=1, steps=[])
    for query in queries:
        recent.add_answer(query.input, query, answer)
    return recent


@pytest.mark.parametrize(("limit", "value"), [("MAX_QUERIES", 2), ("MAX_QUERY_BYTES", 25_000)])
def test_the_oldest_query_is_evicted_at_a_limit(monkeypatch, limit, value):
    monkeypatch.setattr(recent_answers, limit, value)
    recent = add_answers("answered", [Query(input, "x" * 10_000) for input in "abc"])
    assert [input for input in "abc" if recent.find_query(input)] == ["b", "c"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_REVIEW_ITEMS", 2), ("MAX_REVIEW_BYTES", 25_000)])
def test_the_oldest_review_item_is_evicted_at_a_limit(monkeypatch, limit, value):
    monkeypatch.setattr(recent_answers, limit, value)
    recent = add_answers("unsure", [Query(input, "x" * 10_000) for input in "abccc"])
    assert [item.id for item in recent.list_review_items()] == ["c", "b"]


def test_the_id_of_a_review_item_outlives_later_answered_requests(monkeypatch):
    monkeypatch.setattr(recent_answers, "MAX_QUERIES", 1)
    recent = add_answers("answered", [Query("b"), Query("c")], add_answers("unsure", [Query("a")]))
    assert recent.find_query("a") == Query("a")


def test_a_query_that_a_handover_evicts_is_freed(monkeypatch):
    monkeypatch.setattr(recent_answers, "MAX_QUERIES", 1)
    recent = add_answers("answered", [Query("a")])
    query_reference = weakref.ref(recent.find_query("a"))
    recent.import_state(({"b": Query("b")}, []))
    assert query_reference() is None
