"""The secrets and limits that a model's deployment receives."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers.fake_engines import build_fake_network, build_plan
from huggingface_hub import constants

from slmnet.runtime.resources import ClusterRuntime

HUB_SECRETS = {"HF_TOKEN": "hf_made_up"}


class HubHandler(BaseHTTPRequestHandler):
    """Responds with the status that is the repository's name."""

    def do_HEAD(self):
        self.server.authorizations.append(self.headers["Authorization"])
        self.send_response(int(self.path.split("/")[1]))
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.authorizations, url = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HF_TOKEN", HUB_SECRETS["HF_TOKEN"])
        threading.Thread(target=server.serve_forever, args=[0.001], daemon=True).start()
        yield server
        server.shutdown()


def get_model_arguments(plan):
    """Return the replica config, the version and the step timeout."""
    models = plan.build_application()._bound_deployment.init_args[2]
    replica_configs, *arguments = models["model-v1"]._bound_deployment.init_args
    return *replica_configs.values(), *arguments


@pytest.mark.parametrize(("status", "expected"), [(200, {}), (404, {}), (401, HUB_SECRETS), (403, HUB_SECRETS)])
def test_the_hub_token_is_sent_only_to_the_replicas_of_a_gated_or_private_base(hub, tmp_path, status, expected):
    plan = build_plan(build_fake_network(tmp_path, "v1", {"v1": {"base": str(status)}}), ClusterRuntime())
    assert get_model_arguments(plan)[0].secrets == expected
    assert hub.authorizations == [None]


def test_a_local_runtime_needs_no_hub_token(hub, tmp_path):
    plan = build_plan(build_fake_network(tmp_path, "v1", {"v1": {"base": "401"}}))
    assert get_model_arguments(plan)[0].secrets == {}
    assert hub.authorizations == []


def test_a_base_in_a_directory_needs_no_hub_token(hub, tmp_path):
    assert ClusterRuntime().get_hub_secrets(str(tmp_path), None) == {}
    assert hub.authorizations == []


@pytest.mark.parametrize(("timeout_s", "expected"), [(0.5, 60), (3600, 3600)])
def test_a_short_request_timeout_does_not_shorten_the_step_timeout(tmp_path, timeout_s, expected):
    plan = build_plan(build_fake_network(tmp_path, "v1"), deadline=timeout_s)
    assert get_model_arguments(plan)[2] == expected
