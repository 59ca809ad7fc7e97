"""Several Ray nodes with declared GPUs, whose workers cannot read the driver's files."""

import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil
import pytest
import ray
from helpers.fake_engines import build_fake_network, build_plan, deploy_fake_engines, get_replica_stats
from helpers.load_generator import generate_load
from helpers.network_files import copy_toy_task
from helpers.polling import wait_until
from helpers.tiny_models import build_model_config, build_train_config, build_word_rows
from huggingface_hub import get_token
from ray import serve
from ray.cluster_utils import Cluster
from ray.exceptions import RayActorError
from ray.serve.context import _get_global_client

from slmnet.actors.health import list_running_deployments
from slmnet.actors.model import ModelDeployment
from slmnet.engines.llm_engine import LLMEngine
from slmnet.graphs import Network
from slmnet.inference.event_loop import run_concurrently
from slmnet.runtime.compat import is_node_failure
from slmnet.runtime.resources import ClusterRuntime
from slmnet.training import ray_job, train
from slmnet.training.resources import TrainingResources

pytestmark = pytest.mark.ray

HUB_TOKEN = "hf_made_up"


@pytest.fixture(scope="module")
def head(no_ray_cluster):
    system_config = {"health_check_period_ms": 1_000}  # A lost node is detected after 5 s instead of 15 s.
    head_options = {"num_cpus": 0, "include_dashboard": False, "_system_config": system_config}
    cluster = Cluster(initialize_head=True, head_node_args=head_options)
    ray.init(cluster.address, log_to_driver=False)
    serve.start(proxy_location="Disabled")
    yield cluster
    serve.shutdown()
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def cluster(head):
    """A cluster without applications or worker nodes."""
    yield head
    for name in serve.status().applications:
        serve.delete(name)
    for node in list(head.worker_nodes):
        head.remove_node(node)
    wait_until(lambda: sum(node["Alive"] for node in ray.nodes()) == 1)  # Until then, Ray schedules on a lost node.


@pytest.fixture
def gated_base(monkeypatch):
    monkeypatch.setattr("slmnet.models.credentials.get_hub_secrets", lambda base, revision: {"HF_TOKEN": HUB_TOKEN})


def add_node(cluster, gpu_count):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CUDA_VISIBLE_DEVICES")
        return cluster.add_node(num_cpus=2, num_gpus=gpu_count)


def deploy_autoscaling_network(directory):
    models = {
        "v1": {"base": "one", "replicas": {"min": 1, "max": 2}},
        "supervisor": {"base": "sup", "replicas": {"min": 0}},
    }
    network = build_fake_network(directory, {"threshold": {"draft": "v1", "supervisor": "supervisor"}}, models)
    return deploy_fake_engines(build_plan(network, ClusterRuntime(), idle=3, deadline=120, gpus=None), "app")


def test_a_model_waits_for_a_gpu_and_a_supervisor_for_a_request(cluster, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        deployment_future = pool.submit(deploy_autoscaling_network, tmp_path)
        wait_until(lambda: "graph" in list_running_deployments("app"))
        assert "model-v1" not in list_running_deployments("app")
        assert not deployment_future.done()
        add_node(cluster, 2)
    handle = deployment_future.result()
    assert handle.remote("q", "one").result().value == "one"
    assert "model-supervisor" not in list_running_deployments("app")
    escalated_answer = handle.remote("q", "sup").result()
    assert escalated_answer.value == "sup"
    assert not escalated_answer.degraded


@pytest.mark.slow
def test_a_network_scales_with_load_and_survives_the_loss_of_a_node(cluster, tmp_path):
    first_node = add_node(cluster, 2)
    handle = deploy_autoscaling_network(tmp_path)
    add_node(cluster, 3)

    def get_device(model_name):
        stats = get_replica_stats("app", model_name)
        return stats.node_id, stats.visible_gpus

    def get_value_and_degraded(input, accepted_word):
        answer = handle.remote(input, accepted_word).result()
        return answer.value, answer.degraded

    draft_devices = set()
    # The supervisor has separate clients, since those that wait for it to start put no load on v1.
    # The models are slow, so that requests wait for them and not for a busy CPU.
    with (
        generate_load(2, lambda _: get_value_and_degraded("sup:1", "sup")) as escalated,
        generate_load(40, lambda _: get_value_and_degraded("one:0.1", "one")) as accepted,
    ):
        wait_until(lambda: draft_devices.add(get_device("v1")) or len(draft_devices) == 2)
        devices = draft_devices | {get_device("supervisor")}
        assert len(devices) == 3
        assert {visible_gpus for _, visible_gpus in devices} <= {"0", "1", "2"}
        assert set(accepted) == {("one", False)}
        cluster.remove_node(first_node, allow_graceful=False)
        accepted_count, escalated_count = len(accepted), len(escalated)
        wait_until(lambda: ("one", False) in accepted[accepted_count + 40 :])
        wait_until(lambda: ("sup", False) in escalated[escalated_count + 2 :])
    # No request is lost. While one model has no replica, the other's output is returned as degraded.
    assert set(accepted) <= {("one", False), ("sup", True)}
    assert set(escalated) <= {("sup", False), ("sup", True), ("one", True)}
    wait_until(lambda: "model-supervisor" not in list_running_deployments("app"))


def test_the_loss_of_a_node_is_distinguished_from_a_crash(cluster):
    @ray.remote(num_cpus=1)
    class Actor:
        def crash(self):
            os._exit(1)

        def hang(self):
            Event().wait()

    node = add_node(cluster, 0)
    with pytest.raises(RayActorError) as crash:
        ray.get(Actor.remote().crash.remote())
    assert not is_node_failure(crash.value)

    actor = Actor.remote()
    ray.get(actor.__ray_ready__.remote())
    pending_call = actor.hang.remote()
    cluster.remove_node(node, allow_graceful=False)
    with pytest.raises(RayActorError) as node_loss:
        ray.get(pending_call)
    assert is_node_failure(node_loss.value)


@pytest.mark.usefixtures("gated_base")
@pytest.mark.slow
def test_qlora_on_two_workers_resumes_from_a_uri(cluster, toy_directory, tmp_path, caplog, monkeypatch):
    def train_and_record_token(loop_config, train_on_worker=ray_job.train_adapter_on_worker):
        train_on_worker(loop_config)
        (tmp_path / "token").write_text(os.environ["HF_TOKEN"])

    add_node(cluster, 1)
    monkeypatch.setattr(ray_job, "train_adapter_on_worker", train_and_record_token)
    caplog.set_level(logging.INFO, "slmnet")
    start_from, storage, adapter_directory = toy_directory / "v2", tmp_path / "storage", tmp_path / "adapter"
    config = build_train_config(toy_directory, precision="nf4", start_from=start_from, epochs=20, save_steps=20)

    def has_checkpoint():
        return any('"checkpoint_' in path.read_text() for path in storage.glob("*/checkpoint_manager_snapshot.json"))

    with ThreadPoolExecutor(1) as pool:
        options = {"workers": 2, "gpu": False, "storage": storage.as_uri()}
        future = pool.submit(train, config, build_word_rows("far"), adapter_directory, **options)
        wait_until(lambda: future.done() or has_checkpoint(), 200)
        assert not future.done(), future.result()
        children = psutil.Process().children(recursive=True)
        next(child for child in children if child.name().startswith("ray::RayTrain")).kill()
    report = future.result()
    assert f"of {report.steps}: loss" in caplog.text
    assert report.workers == 2
    assert 0 < report.resumed_at < report.steps
    assert report.losses[-1] < 0.1 * report.losses[0]
    assert list(storage.iterdir()) == []
    assert (tmp_path / "token").read_text() == HUB_TOKEN
    assert LLMEngine(build_model_config(toy_directory, adapter_directory)).generate(["what1="])[0].text == "far"


@pytest.mark.usefixtures("gated_base")
@pytest.mark.slow
def test_offline_inference_runs_on_a_worker_node(cluster, toy_directory, tmp_path):
    add_node(cluster, 1)
    runner = TrainingResources.detect().create_runner(tmp_path)
    (completion,) = run_concurrently([runner.bind_model(build_model_config(toy_directory, "v1"))("what1=")])
    assert completion.text == "one"
    assert ray.get(runner.engine.actor.__ray_call__.remote(lambda _: os.environ["HF_TOKEN"])) == HUB_TOKEN
    wait_until(lambda: "GPU" not in ray.available_resources(), 10)
    runner.unload_engine()


@pytest.mark.usefixtures("gated_base")
@pytest.mark.slow
def test_modules_adapters_and_the_hub_token_reach_the_replicas(cluster, toy_directory, tmp_path, monkeypatch):
    class TokenReportingDeployment(ModelDeployment):
        async def get_hub_token(self):
            return get_token()

    add_node(cluster, 1)
    monkeypatch.setattr("slmnet.actors.plan.ModelDeployment", TokenReportingDeployment)
    shutil.copytree(toy_directory / "v1", tmp_path / "v1")
    copy_toy_task(tmp_path)
    (tmp_path / "toy.py").rename(tmp_path / "bundled_task.py")
    (tmp_path / "bundled_scorer.py").write_text("from bundled_task import score\n")
    models = {"v1": {"base": str(toy_directory / "base"), "adapter": "v1"}}
    spec = {"version": 1, "task": "bundled_task:Word", "scorer": "bundled_scorer:score", "graph": "v1"}
    network = Network.of(spec | {"models": models}, tmp_path)
    application = build_plan(network, ClusterRuntime(), gpus=None).build_application()
    shutil.rmtree(tmp_path)

    answer = serve.run(application, route_prefix=None).remote("what1", context="one").result()
    assert answer.value == "one"
    assert answer.confidence == 0.9
    model_handle = serve.get_deployment_handle("model-v1", "default")
    assert model_handle.get_hub_token.remote().result() == HUB_TOKEN
    assert HUB_TOKEN not in repr(_get_global_client().get_serve_details())
