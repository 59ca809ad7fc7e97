"""Replace a served network under load. Each test starts from whichever network is being served."""

import pytest
from helpers.fake_application import FakeApplication
from helpers.fake_engines import FAKE_MODELS, build_fake_network
from helpers.load_generator import generate_load
from helpers.network_files import FULL_GRAPH
from helpers.polling import wait_until
from ray import serve

from slmnet.actors.rollout import NetworkVersion, VersionMismatchError, list_rollout_keys
from slmnet.errors import ConfigError

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module", params=[1, pytest.param(2, marks=pytest.mark.slow)])
def graph_replicas(request):
    return request.param


@pytest.fixture(scope="module")
def deployed_application(ray_cluster, tmp_path_factory, graph_replicas):
    network = build_fake_network(tmp_path_factory.mktemp("rollout"), FULL_GRAPH)
    with FakeApplication(network, ray_cluster.port, deadline=90, graph_replicas=graph_replicas) as application:
        yield application


@pytest.fixture
def application(deployed_application):
    deployed_application.wait_until_healthy()
    return deployed_application


def get_model_outputs(application):
    """Return the outputs of v1, v2 and the supervisor."""
    return [step["output"] for step in application.post_query(accepted_words="").json()["steps"]]


@pytest.mark.parametrize(
    ("deployment_name", "method", "arguments"),
    [("model-v1", "complete", ["q"]), ("scorer", "score", [None, "", []]), ("graph", "answer_forwarded", [None, 1])],
)
def test_a_call_of_another_version_raises_the_replica_version(application, deployment_name, method, arguments):
    handle = serve.get_deployment_handle(deployment_name, application.name)
    with pytest.raises(VersionMismatchError) as mismatch:
        getattr(handle, method).remote(NetworkVersion("other", "other", 0, frozenset()), *arguments).result()
    assert mismatch.value.version.network_digest == application.client.get("/health").json()["network"]


@pytest.mark.parametrize(
    ("overlap", "new_outputs", "new_score"),
    [(True, ["uno", "dos", "tres"], 0.8), pytest.param(False, ["un", "deux", "trois"], 0.95, marks=pytest.mark.slow)],
    ids=["overlap", "no_overlap"],
)
def test_a_rollout_loses_no_request_and_mixes_no_versions(application, graph_replicas, overlap, new_outputs, new_score):
    old_outputs, old_keys = get_model_outputs(application), list_rollout_keys(application.name)
    old_score = application.post_query(accepted_words=old_outputs[0]).json()["confidence"]
    models = {name: {"base": output} for name, output in zip(FAKE_MODELS, new_outputs, strict=True)}
    network = build_fake_network(application.directory, FULL_GRAPH, models, new_score)

    def send_request(index):
        model_index = 0 if index % 2 else 2  # Every second request escalates.
        accepted_words = f"{old_outputs[model_index]} {new_outputs[model_index]}"
        return application.post_query(accepted_words=accepted_words).raise_for_status().json()

    with generate_load(4, send_request) as answers:
        wait_until(lambda: len(answers) > 8)
        application.deploy_network(network, overlap=overlap, deadline=90, graph_replicas=graph_replicas)
        wait_until(lambda: isinstance(answers[-1], dict) and answers[-1]["value"] in new_outputs)
    assert [answer for answer in answers if isinstance(answer, Exception)] == []
    for answer in answers:
        outputs = {step["output"] for step in answer["steps"]} - {""}
        is_old_version = outputs <= set(old_outputs)
        assert outputs <= set(old_outputs if is_old_version else new_outputs)
        if answer["degraded"]:
            assert not overlap
        else:
            assert answer["confidence"] == (old_score if is_old_version else new_score)
    assert old_keys
    assert old_keys.isdisjoint(list_rollout_keys(application.name))


def test_a_network_that_fails_to_load_is_rolled_back(application, graph_replicas):
    old_outputs, old_pids = get_model_outputs(application), application.get_replica_pids()
    network = build_fake_network(application.directory, FULL_GRAPH, FAKE_MODELS | {"v1": {"base": "broken"}})
    with pytest.raises(ConfigError, match=r"These weights do not load\. app was rolled back"):
        application.deploy_network(network, graph_replicas=graph_replicas)
    wait_until(lambda: serve.status().applications[application.name].status == "RUNNING")
    assert application.get_replica_pids() == old_pids

    application.kill_replica("model-v1")
    wait_until(lambda: application.get_replica_pids().get("model-v1") not in (None, old_pids["model-v1"]))
    assert get_model_outputs(application) == old_outputs
