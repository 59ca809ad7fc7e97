"""A network of tiny real models on a Ray that declares three GPUs."""

import asyncio
import shutil

import httpx
import pytest
import ray
from helpers.fake_engines import InstrumentedModelDeployment, get_replica_stats
from helpers.network_files import write_network
from helpers.polling import find_free_port
from helpers.tiny_models import build_train_config, build_word_rows
from ray import serve
from safetensors.torch import load_file, save_file

from slmnet.actors import deploy
from slmnet.errors import ConfigError, InputError, PlacementError
from slmnet.training import train

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("handle")]

APPLICATION_NAME = "toy"


@pytest.fixture(scope="module")
def port():
    return find_free_port()


@pytest.fixture(scope="module")
def handle(no_ray_cluster, toy_directory, port):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "90,91,92")  # Indices that no machine has.
        ray.init("local", num_gpus=3, include_dashboard=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("slmnet.actors.plan.ModelDeployment", InstrumentedModelDeployment)
        return deploy(write_network(toy_directory, "served"), name=APPLICATION_NAME, port=port)


def get_stats(model_name):
    return get_replica_stats(APPLICATION_NAME, model_name)


def test_each_model_has_a_deployment_and_a_dedicated_gpu():
    deployment_names = set(serve.status().applications[APPLICATION_NAME].deployments)
    assert deployment_names == {"graph", "scorer", "model-v1", "model-v2", "model-supervisor"}
    assert {get_stats(name).visible_gpus for name in ("v1", "v2", "supervisor")} == {"90", "91", "92"}


@pytest.mark.parametrize("accepted_word", ["one", "two"])
def test_the_supervisor_is_not_called_if_a_draft_is_accepted(handle, accepted_word):
    initial_count = get_stats("supervisor").request_count
    assert handle.remote("q", context=accepted_word).result().value == accepted_word
    assert get_stats("supervisor").request_count == initial_count


def test_the_supervisor_is_called_if_the_drafts_are_rejected(handle):
    initial_count = get_stats("supervisor").request_count
    answer = handle.remote("q", context="sup").result()
    assert answer.value == "sup"
    assert [step.model for step in answer.steps] == ["v1", "v2", "supervisor"]
    assert get_stats("supervisor").request_count == initial_count + 1


def test_parallel_members_compute_concurrently(handle):
    handle.remote("x" * 1990, context="one").result()
    start_times, end_times = zip(get_stats("v1").busy_periods[-1], get_stats("v2").busy_periods[-1], strict=True)
    assert max(start_times) < min(end_times)


def test_concurrent_requests_are_batched_and_get_their_respective_answers(handle):
    accepted_words = ["one", "two"] * 16

    async def send_requests():
        responses = (handle.remote("what" + "1" * (index % 3), word) for index, word in enumerate(accepted_words))
        return await asyncio.gather(*responses)

    initial_stats = get_stats("v1")
    answers = asyncio.run(send_requests())
    final_stats = get_stats("v1")
    assert [answer.value for answer in answers] == accepted_words
    assert [answer.steps[0].input_tokens for answer in answers] == [5 + index % 3 for index in range(32)]
    assert final_stats.request_count - initial_stats.request_count == 32
    assert len(final_stats.busy_periods) - len(initial_stats.busy_periods) < 32 / 1.5


@pytest.mark.parametrize(
    ("arguments", "message"), [([" "], "empty"), ([5], "must be text"), (["q", "", 0], "number of seconds")]
)
def test_a_handle_call_is_validated(handle, arguments, message):
    with pytest.raises(InputError, match=message):
        handle.remote(*arguments).result()


def test_an_http_answer_has_the_documented_fields(port):
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client:
        assert client.get("/health").status_code == 200
        answer = client.post("/v1/answer", json={"input": "q", "context": "two"}).json()
    expected = {"status": "answered", "value": "two", "output": "two", "confidence": 0.9, "cost": None}
    assert answer.items() >= expected.items()
    step = {"model": "v2", "role": "candidate", "score": 0.9, "accepted": True, "input_tokens": 2, "output_tokens": 4}
    assert answer["steps"][1].items() >= step.items()


def test_a_network_is_rejected_if_all_gpus_are_reserved(toy_directory):
    with pytest.raises(PlacementError, match="All 3 GPUs are in use"):
        deploy(write_network(toy_directory, "second", "v1"))


def test_a_training_job_is_rejected_if_all_gpus_are_reserved(toy_directory, tmp_path):
    with pytest.raises(PlacementError, match="All 3 GPUs are in use"):
        train(build_train_config(toy_directory), build_word_rows("new"), tmp_path)


@pytest.mark.slow
def test_startup_fails_if_an_adapter_has_no_effect(toy_directory, tmp_path):
    adapter_directory = shutil.copytree(toy_directory / "v1", tmp_path / "zeros")
    weights = load_file(toy_directory / "v1" / "adapter_model.safetensors")
    save_file({name: weight * 0 for name, weight in weights.items()}, adapter_directory / "adapter_model.safetensors")
    with pytest.raises(ConfigError, match="did not take effect"):
        deploy(write_network(toy_directory, "zeros", "v1", v1=adapter_directory), gpus=0)
    assert list(serve.status().applications) == [APPLICATION_NAME]
