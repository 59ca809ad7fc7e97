"""The processes, imports and transport of the Ray that slmnet starts."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
import ray
from helpers.fake_engines import build_fake_network, build_plan, deploy_fake_engines
from helpers.polling import find_free_port, is_process_alive, wait_until
from ray import serve

from slmnet.actors.health import list_running_deployments
from slmnet.data.example import MAX_CONTEXT_LENGTH
from slmnet.runtime.connection import connect_to_ray
from slmnet.runtime.isolation import BOOTSTRAP_FILENAME, LOCAL_RAY_ENVIRONMENT
from slmnet.runtime.tuning import TUNING_ENVIRONMENT
from slmnet.runtime.watchdog import POLL_INTERVAL_S, POLLS_PER_SCAN

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def http_proxy():
    """A listening socket that Ray's processes are configured to use as their HTTP proxy."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture(scope="module")
def client(no_ray_cluster, tmp_path_factory, http_proxy):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_SERVE_METRICS_EXPORT_INTERVAL_MS", "1234")
        patch.setenv("http_proxy", f"http://127.0.0.1:{http_proxy.getsockname()[1]}")
        patch.setitem(LOCAL_RAY_ENVIRONMENT, "RAY_worker_niceness", "1")
        for name in ("no_proxy", "no_grpc_proxy", "https_proxy", "grpc_proxy"):
            patch.delenv(name, raising=False)
        assert connect_to_ray()
    network, port = build_fake_network(tmp_path_factory.mktemp("local"), "v1"), find_free_port()
    deploy_fake_engines(build_plan(network, deadline=20), "app", port)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        yield client


def get_command_lines():
    command_lines = {}
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            command_lines[child] = " ".join(child.cmdline())
    return command_lines


def find_processes(*prefixes):
    return [child for child, command_line in get_command_lines().items() if command_line.startswith(prefixes)]


def get_worker_environment():
    return ray.get(ray.remote(num_cpus=0, max_calls=1)(lambda: dict(os.environ)).remote())


def test_unused_services_and_idle_workers_do_not_run(client):
    command_lines = "\n".join(get_command_lines().values())
    assert "gcs_server" in command_lines
    assert [name for name in ("monitor.py", "dashboard.py", "ray::IDLE") if name in command_lines] == []


def test_replicas_listen_on_loopback_only(client):
    replicas = find_processes("ray::ServeReplica")
    connections = [connection for replica in replicas for connection in replica.net_connections()]
    hosts = {connection.laddr.ip for connection in connections if connection.status == "LISTEN"}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}


def test_serve_processes_do_not_inherit_the_niceness_of_the_cluster(client):
    assert {process.nice() for process in find_processes("ray::Serve", "ray::Proxy")} == {os.nice(0)}


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc.")
@pytest.mark.parametrize("package", ["pandas", "pyarrow"])
def test_serve_processes_skip_optional_imports(client, package):
    client.post("/v1/answer", json={"input": "q"}).raise_for_status()
    processes = find_processes("ray::Serve", "ray::Proxy")
    assert len(processes) == 5
    for process in processes:
        assert f"/{package}/" not in Path(f"/proc/{process.pid}/maps").read_text(), process.cmdline()


def test_user_code_can_import_pandas_and_pyarrow_after_serve(client):
    @ray.remote(num_cpus=0, max_calls=1)
    def count_rows():
        import ray.serve  # noqa: F401, I001
        import pandas
        import pyarrow

        return pyarrow.Table.from_pandas(pandas.DataFrame({"x": [1, 2]})).num_rows

    assert ray.get(count_rows.remote()) == 2


def test_the_longest_context_is_answered_without_the_http_proxy(client, http_proxy):
    context = "one " + "\N{GRINNING FACE}" * (MAX_CONTEXT_LENGTH - 4)  # 8 MB in UTF-8, twice gRPC's default limit.
    answer = client.post("/v1/answer", json={"input": "q", "context": context}).json()
    assert answer["status"] == "answered"
    assert answer["value"] == "one"
    assert not answer["degraded"]
    with pytest.raises(BlockingIOError):
        http_proxy.accept()


def test_tuning_applies_to_workers_only_and_can_be_overridden(client):
    expected = TUNING_ENVIRONMENT | {"RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "1234"}
    assert get_worker_environment().items() >= expected.items()
    assert set(TUNING_ENVIRONMENT).isdisjoint(os.environ)


def test_ray_runs_with_a_private_home_that_has_the_bootstrap_file(client):
    worker_home = get_worker_environment()["HOME"]
    assert worker_home != os.environ["HOME"]
    assert Path(worker_home, BOOTSTRAP_FILENAME).exists()


def test_the_scorer_imports_neither_the_http_routes_nor_the_hub_client():
    script = "import sys, slmnet.actors.scorer; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "slmnet.actors.scorer" in modules
    assert not modules & {"slmnet.actors.http", "huggingface_hub", "openai", "openpyxl", "pypdfium2", "torch"}


def test_a_document_is_read_by_a_worker_that_starts_on_demand(client):
    assert client.post("/v1/documents", content=b"Sales were $4.").json() == {"text": "Sales were $4."}


@pytest.mark.slow
def test_a_model_scales_up_from_zero_and_back(client, tmp_path):
    network = build_fake_network(tmp_path, "v1", {"v1": {"base": "one", "replicas": {"min": 0, "max": 1}}})
    handle = deploy_fake_engines(build_plan(network, idle=1), "scaled")
    assert "model-v1" not in list_running_deployments("scaled")
    assert handle.remote("q", "one").result().value == "one"
    wait_until(lambda: "model-v1" not in list_running_deployments("scaled"))
    serve.delete("scaled")


def test_a_killed_proxy_is_replaced(client):
    def is_healthy():
        with suppress(httpx.TransportError):
            return client.get("/health").is_success

    (proxy,) = find_processes("ray::Proxy")
    proxy.kill()
    wait_until(lambda: set(find_processes("ray::Proxy")) - {proxy})
    wait_until(is_healthy)


@pytest.mark.slow
def test_no_agent_and_no_hung_worker_outlives_a_killed_driver():
    script = (
        "import os, ray; from slmnet.runtime.connection import connect_to_ray; connect_to_ray();"
        "print(ray.get(ray.remote(lambda: os.getpid()).remote()), flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        worker = psutil.Process(int(driver.stdout.readline()))
        worker.send_signal(signal.SIGSTOP)
        descendants = psutil.Process(driver.pid).children(recursive=True)
        time.sleep(2 * POLLS_PER_SCAN * POLL_INTERVAL_S)
        driver.kill()
    assert worker in descendants
    wait_until(lambda: not any(map(is_process_alive, descendants)), 10)
