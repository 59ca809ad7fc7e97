"""The state that graph replicas share. Here the replicas are objects in one process, with real files and locks."""

import asyncio
import pickle
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest
from helpers.fake_handles import FakeHandle, create_replica
from ray.exceptions import ActorDiedError

from slmnet.actors.admission import AdmissionController
from slmnet.actors.client import DeploymentClient, RequestContext
from slmnet.actors.http.shadow_report import ShadowStatistics, TokenUsage
from slmnet.actors.metrics import ServingMetrics, SharedMetrics
from slmnet.actors.recent_answers import SharedRecentAnswers
from slmnet.actors.replica_group import ReplicaGroup
from slmnet.actors.rollout import NetworkVersion
from slmnet.errors import OverloadedError, UnavailableError
from slmnet.graphs import Answer
from slmnet.graphs.pricing import Price
from slmnet.tasks import Query


class Deployment:
    def __init__(self, directory):
        self.directory, self.handle = directory, FakeHandle([])

    def start_replica(self, build_time=1):
        group = ReplicaGroup("net", self.directory, self.handle, build_time)
        replica = create_replica(group=group, call_shared_function=lambda _, *call: group.handle_peer_call(*call))
        self.handle.replicas.append(replica)
        return group

    def stop_replica(self, group, is_graceful=False):
        self.handle.replicas[:] = [replica for replica in self.handle.replicas if replica.group is not group]
        if is_graceful:
            asyncio.run(group.leave_group())
        for lock in (group._slot_lock, group._version_lock):
            lock.close()  # As at the exit of its process.


@pytest.fixture
def deployment(tmp_path, monkeypatch):
    monkeypatch.setattr("slmnet.actors.replica_group.LIVENESS_CHECK_INTERVAL_S", 0)
    times = count(1000)
    monkeypatch.setattr("slmnet.actors.recent_answers.format_current_time", lambda: str(next(times)))
    return Deployment(tmp_path)


@pytest.fixture
def groups(deployment):
    return [deployment.start_replica() for _ in range(2)]


def create_answer(status):
    return Answer(status=status, value="x", display="x", output="x", confidence=0.5, ms=1, steps=[])


def test_the_queue_limit_applies_to_all_replicas_together(groups):
    first, second = (AdmissionController(2, gauge=group.create_gauge("requests")) for group in groups)
    with first.track_request():
        second.check_capacity(60)
        with first.track_request(), pytest.raises(OverloadedError, match="2 requests are in progress"):
            second.check_capacity(60)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_dead_replica_adds_nothing_to_a_gauge(deployment, groups, is_replaced):
    gauges = [group.create_gauge("requests") for group in groups]
    gauges[0].add(5)
    gauges[1].add(1)
    deployment.stop_replica(groups[0])
    if is_replaced:
        deployment.start_replica().create_gauge("requests")
    assert gauges[1].get_total() == 1


def test_counts_do_not_decrease_when_a_replica_dies_or_is_replaced(deployment, groups):
    sum_counts, _ = (group.share_counts("metrics", lambda: {"answers": 2}) for group in groups)
    assert asyncio.run(sum_counts()) == {"answers": 4}
    deployment.stop_replica(groups[1])
    assert asyncio.run(sum_counts()) == {"answers": 4}
    deployment.start_replica().share_counts("metrics", lambda: {"answers": 1})
    assert asyncio.run(sum_counts()) == {"answers": 5}


def test_a_stopped_replica_leaves_the_counts_that_nobody_has_read(deployment, groups):
    sum_counts, _ = (group.share_counts("metrics", lambda: {"answers": 2}) for group in groups)
    deployment.stop_replica(groups[1], is_graceful=True)
    assert asyncio.run(sum_counts()) == {"answers": 4}


def test_during_a_rollout_an_old_replica_reports_the_counts_of_the_new_version(deployment):
    sum_counts = deployment.start_replica(build_time=1).share_counts("metrics", lambda: {"answers": 100})
    deployment.start_replica(build_time=2).share_counts("metrics", lambda: {"answers": 1})
    assert asyncio.run(sum_counts()) == {"answers": 1}


def test_a_new_version_deletes_the_counts_of_older_versions_without_a_replica(deployment):
    previous_group = None
    for build_time in range(1, 5):
        group = deployment.start_replica(build_time)
        asyncio.run(group.share_counts("metrics", lambda: {"answers": 1})())
        if previous_group:
            deployment.stop_replica(previous_group, is_graceful=True)
        previous_group = group
    assert sorted(path.name for path in deployment.directory.glob("*/counts/*")) == ["3", "4"]


def test_counts_are_kept_after_a_rollback(deployment, groups):
    sum_counts, _ = (group.share_counts("metrics", lambda: {"answers": 2}) for group in groups)
    deployment.stop_replica(groups[1], is_graceful=True)
    deployment.stop_replica(deployment.start_replica(build_time=2))
    assert asyncio.run(sum_counts()) == {"answers": 4}


def test_counters_and_histograms_are_summed_and_the_gauge_is_not(groups):
    metrics = [ServingMetrics([], lambda: 7) for _ in groups]
    shared_metrics = [SharedMetrics(item.registry, group) for item, group in zip(metrics, groups, strict=True)]
    for item in metrics:
        item.record_answer(create_answer("answered"))
    families = asyncio.run(shared_metrics[0].collect_totals())
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert values["slmnet_answers_total", "answered"] == 2
    assert values["slmnet_confidence_bucket", "0.5"] == 2
    assert values["slmnet_in_progress",] == 7


def test_the_shadow_report_of_two_replicas_equals_that_of_one_with_all_requests(groups):
    whole, parts = ShadowStatistics("net"), [ShadowStatistics("net") for _ in groups]
    for index in range(20):
        comparison = ("answered" if index % 3 else "unsure", index % 5 > 0, TokenUsage(index + 1, 3), 0.5)
        whole.add_comparison(*comparison)
        parts[index % 2].add_comparison(*comparison)
    sum_counts = groups[0].share_counts("shadow", lambda: parts[0].counts)
    groups[1].share_counts("shadow", lambda: parts[1].counts)
    price = Price(input=1, output=4)
    assert ShadowStatistics("net", asyncio.run(sum_counts())).build_report(price) == whole.build_report(price)


@pytest.mark.parametrize(
    ("statuses", "expected_ids"),
    [(("unsure", "unsure"), ["1"]), (("unsure", "answered"), []), (("answered", "unsure"), ["1"])],
)
def test_the_later_answer_to_a_query_decides_its_review_item_on_any_replica(groups, statuses, expected_ids):
    stores = list(map(SharedRecentAnswers, groups))
    for index, status in enumerate(statuses):
        stores[index].local.add_answer(str(index), Query("q"), create_answer(status))
    assert [[item.id for item in asyncio.run(store.list_review_items())] for store in stores] == [expected_ids] * 2


def test_a_correction_removes_the_review_item_of_another_replica(groups):
    first, second = map(SharedRecentAnswers, groups)
    first.local.add_answer("id", Query("q"), create_answer("unsure"))
    asyncio.run(second.remove_review_items([Query("q")]))
    assert first.local.list_review_items() == []


def test_a_stopped_replica_hands_over_its_recent_answers_and_writes_no_text(deployment, groups):
    first, second = map(SharedRecentAnswers, groups)
    for status in ("answered", "unsure"):
        first.local.add_answer(status, Query(f"private {status}"), create_answer(status))
    deployment.stop_replica(groups[0], is_graceful=True)
    assert asyncio.run(second.find_query("answered")) == Query("private answered")
    assert [item.id for item in asyncio.run(second.list_review_items())] == ["unsure"]
    assert not any(b"private" in path.read_bytes() for path in deployment.directory.rglob("*") if path.is_file())


def test_a_handover_is_split_into_messages_of_bounded_size(deployment, monkeypatch):
    monkeypatch.setattr("slmnet.actors.recent_answers.HANDOVER_PART_BYTES", 25_000)
    groups = [deployment.start_replica() for _ in range(3)]
    first, second, _ = map(SharedRecentAnswers, groups)
    queries = {str(index): Query(str(index), str(index) * 10_000) for index in range(7)}
    for answer_id, query in queries.items():
        first.local.add_answer(answer_id, query, create_answer("unsure"))
    deployment.stop_replica(groups[0], is_graceful=True)
    assert max(len(pickle.dumps(call)) for call in deployment.handle.calls) < 25_000
    assert {answer_id: asyncio.run(second.find_query(answer_id)) for answer_id in queries} == queries
    assert [item.id for item in asyncio.run(second.list_review_items())] == list(reversed(queries))


def test_a_lock_has_one_holder_among_all_replicas(groups):
    events = []

    async def run_exclusively(hold_lock):
        async with hold_lock():
            events.append("enter")
            await asyncio.sleep(0)
            events.append("exit")

    async def run_all():
        await asyncio.gather(*(run_exclusively(group.create_lock("retry")) for group in groups))

    asyncio.run(run_all())
    assert events == ["enter", "exit"] * 2


def test_a_prompt_that_crashed_two_replicas_is_quarantined_by_every_graph_replica(groups):
    async def crash(version, prompt):
        raise ActorDiedError

    model, health = FakeHandle([create_replica(complete=crash)]), SimpleNamespace(down_deployments=set())
    for client in [DeploymentClient("v1", model, "complete", health, group) for group in groups]:
        context = RequestContext.from_timeout(NetworkVersion("network", "code", 1, frozenset()), 60)
        with suppress(UnavailableError):
            asyncio.run(client.call_method(context, context.deadline, "q"))
    assert len(model.calls) == 2
