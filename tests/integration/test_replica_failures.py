"""Failures of a network's only model. There is no other path, so a request waits for the replacement replica."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.fake_application import FakeApplication
from helpers.fake_engines import build_fake_network
from helpers.polling import wait_until
from helpers.prometheus import scrape_metrics

from slmnet.errors import InputError

pytestmark = pytest.mark.ray


class TestRetry:
    @pytest.fixture(scope="class")
    @classmethod
    def deployed_application(cls, ray_cluster, tmp_path_factory):
        network = build_fake_network(tmp_path_factory.mktemp("retry"), "v1")
        with FakeApplication(network, ray_cluster.port, deadline=30, graph_replicas=2) as application:
            yield application

    @pytest.fixture
    def application(self, deployed_application):
        deployed_application.wait_until_healthy()
        return deployed_application

    def test_a_request_is_retried_if_its_replica_is_killed(self, application):
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(application.post_query, "one:1")
            wait_until(lambda: application.get_stats("v1").running_count)
            application.kill_replica("model-v1")
        answer = future.result().json()
        assert answer["value"] == "one"
        assert not answer["degraded"]

    def test_a_request_that_crashes_two_replicas_is_quarantined_and_fails_no_other(self, application):
        initial_request_count = application.get_stats("v1").request_count
        slow_response = application.handle.remote("one:1")
        wait_until(lambda: application.get_stats("v1").running_count)
        with ThreadPoolExecutor(4) as pool:
            crashing_future = pool.submit(application.post_query, "one:crash")
            wait_until(lambda: application.get_stats("v1").request_count >= initial_request_count + 2)
            concurrent_responses = list(pool.map(application.post_query, ["q0", "q1", "q2"]))
        assert slow_response.result().value == "one"
        assert [response.json()["value"] for response in concurrent_responses] == ["one"] * 3
        assert crashing_future.result().status_code == 503
        assert crashing_future.result().headers["Retry-After"] == "5"
        assert "crashed two replicas" in application.post_query("one:crash").text
        assert (application.directory / "crashes").read_text() == "xx"

    def test_a_replica_whose_engine_thread_exits_is_replaced(self, application):
        old_pid = application.get_replica_pids()["model-v1"]
        assert application.post_query("one:exit").json()["value"] == "one"
        assert application.get_replica_pids()["model-v1"] != old_pid


class TestSeveralNetworks:
    """Both networks name their model `v1`, and only `b` is a training directory. The last two tests disable them."""

    @pytest.fixture(scope="class")
    @classmethod
    def application(cls, ray_cluster, tmp_path_factory):
        root, networks = tmp_path_factory.mktemp("several"), []
        for name, output in (("a", "one"), ("b", "two")):
            (root / name).mkdir()
            networks.append(build_fake_network(root / name, "v1", {"v1": {"base": output}}))
        (root / "b" / "recipe.yaml").touch()
        with FakeApplication(networks, ray_cluster.port, deadline=30) as application:
            application.wait_until_healthy()
            yield application

    def test_a_request_is_answered_by_the_model_of_its_network(self, application):
        assert [application.post_query(model=name).json()["value"] for name in "ab"] == ["one", "two"]
        assert scrape_metrics(application.client)['slmnet_answers_total{network="b",status="unsure"}'] == 1

    def test_a_handle_selects_a_network_by_name(self, application):
        assert application.handle.remote("q", model="b").result().value == "two"
        with pytest.raises(InputError, match="models are: a, b"):
            application.handle.remote("q", model="c").result()

    def test_only_a_training_directory_has_a_feedback_file_and_only_after_a_correction(self, application):
        feedback_path = application.directory.with_name("b") / "feedback.jsonl"
        answer_ids = [application.handle.remote("q", model=name).result().id for name in "ab"]
        assert not feedback_path.exists()
        responses = [application.client.post("/v1/feedback", json={"id": id, "output": "six"}) for id in answer_ids]
        assert [response.status_code for response in responses] == [409, 200]
        assert json.loads(feedback_path.read_text())["output"] == "six"

    def test_a_network_that_is_down_only_degrades_the_server(self, application):
        (block_path := application.directory / "block-one").touch()
        application.kill_replica("a:model-v1")
        wait_until(lambda: application.client.get("/health").json().get("down") == ["a:model-v1"])
        assert application.post_query(accepted_words="two", model="b").json()["status"] == "answered"
        block_path.unlink()

    def test_draining_waits_for_a_request_of_the_last_network(self, application):
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(application.post_query, "two:1", model="b")
            wait_until(lambda: scrape_metrics(application.client)['slmnet_in_progress{network="b"}'])
            application.handle.drain.remote().result()
            assert scrape_metrics(application.client)['slmnet_in_progress{network="b"}'] == 0
        assert future.result().json()["value"] == "two"
        assert application.client.get("/health").status_code == 503


@pytest.mark.slow
def test_a_replica_whose_engine_hangs_is_unhealthy_and_then_replaced(ray_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("slmnet.actors.plan.MIN_STEP_TIMEOUT_S", 5)  # The request times out well before the step.
    with FakeApplication(build_fake_network(tmp_path, "v1"), ray_cluster.port, deadline=3) as application:
        application.wait_until_healthy()
        old_pid = application.get_replica_pids()["model-v1"]
        assert application.post_query("one:hang").status_code == 504
        wait_until(lambda: application.client.get("/health").status_code == 503)
        wait_until(lambda: application.post_query().status_code == 200)
        assert application.get_replica_pids()["model-v1"] != old_pid
