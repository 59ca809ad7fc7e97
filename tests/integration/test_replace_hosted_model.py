"""The guide's path with the `openai` client and a mock of a hosted model: record, train, shadow, serve and retrain."""

import json
import subprocess
from contextlib import chdir, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import httpx
import openai
import pydantic
import pytest
from helpers.cli_process import BIN_DIRECTORY
from helpers.in_process_training import run_jobs_in_process
from helpers.markdown_pages import list_shell_commands
from helpers.mock_hosted_model import run_mock_hosted_model
from helpers.polling import find_free_port, wait_until
from helpers.tiny_encoders import KEYWORDS, UNRELATED_TEXT, build_label_rows, create_encoder
from typer.testing import CliRunner

from slmnet.actors import deploy
from slmnet.cli.main import app
from slmnet.data.run_directory import RunDirectory
from slmnet.training.pipeline import stages

pytestmark = [pytest.mark.ray, pytest.mark.slow]

# Unpacking fails if the guide gains a command that is not run here.
PROXY, TRAIN, CALIBRATE, SHADOW, SERVE, RETRAIN, EXPORT = (
    arguments for _, *arguments in list_shell_commands("docs/how-to/replace-a-hosted-model.md")
)
API_KEY = "sk-hosted-0123456789abcdef"
SYSTEM_PROMPT = "Route the ticket to a team."
NEW_ROWS = build_label_rows(20, seed=1)
CORRECTED_TEXT = "today again today again my account"


class Routing(pydantic.BaseModel):
    team: Literal["billing", "shipping", "login"]


def answer_as_hosted_model(call):
    return {"team": next((team for team, words in KEYWORDS.items() if set(words) & set(call.text.split())), "login")}


def create_client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=API_KEY, max_retries=0)


def route_ticket(client, text, system_prompt=SYSTEM_PROMPT):
    """The application's call, which is the same at every step."""
    messages = [{"role": "system", "content": system_prompt}, {"role": "user", "content": text}]
    response = client.chat.completions.with_raw_response.parse(
        model="hosted", messages=messages, response_format=Routing
    )
    completion = response.parse()
    return SimpleNamespace(
        id=completion.id,
        team=completion.choices[0].message.parsed.team,
        is_hosted="x-slmnet-fallback" in response.headers,
    )


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def record_traffic(hosted_url):
    port = find_free_port()
    arguments = [hosted_url if argument.startswith("https://") else argument for argument in PROXY]

    def is_listening():
        with suppress(openai.APIConnectionError):
            return client.models.list() is not None

    with subprocess.Popen([BIN_DIRECTORY / "slmnet", *arguments, "--port", str(port)]) as proxy:
        try:
            client = create_client(f"http://127.0.0.1:{port}")
            wait_until(is_listening)
            for text, _ in build_label_rows(300):
                route_ticket(client, text)
        finally:
            proxy.terminate()


def deploy_as_command(arguments, hosted_url, port):
    """Serve on the shared cluster, with the flags of a `slmnet serve` command."""
    flags = {argument[2:].replace("-", "_"): True for argument in arguments if argument.startswith("--")}
    deploy(Path(arguments[1]), name="guide", gpus=0, port=port, **flags | {"upstream": hosted_url})


@pytest.fixture(scope="module")
def observed(ray_cluster, tmp_path_factory):
    """Follow the guide once, and return what each step showed."""
    observed = SimpleNamespace(directory=tmp_path_factory.mktemp("guide"))
    base, client = create_encoder(tmp_path_factory.mktemp("encoder")), create_client(ray_cluster.url)
    with (
        pytest.MonkeyPatch.context() as patch,
        chdir(observed.directory),
        run_mock_hosted_model(answer_as_hosted_model, API_KEY) as hosted,
        httpx.Client(base_url=ray_cluster.url, trust_env=False) as native_client,
    ):
        patch.setattr(stages, "run_jobs", run_jobs_in_process)
        patch.setenv("NO_PROXY", "127.0.0.1")
        record_traffic(hosted.url)
        observed.training_output = run_command(*TRAIN, "--base", base)
        run_command(*CALIBRATE[:-1], 0.9)  # There are too few examples to demonstrate more.

        deploy_as_command(SHADOW, hosted.url, ray_cluster.port)
        observed.shadowed = [route_ticket(client, text) for text, _ in NEW_ROWS]
        wait_until(lambda: native_client.get("/v1/shadow").json()["compared"] == len(NEW_ROWS))
        observed.shadow_report = native_client.get("/v1/shadow").json()

        deploy_as_command(SERVE, hosted.url, ray_cluster.port)
        hosted.calls.clear()
        observed.served = [route_ticket(client, text) for text, _ in NEW_ROWS]
        observed.hosted_call_count = len(hosted.calls)
        observed.unfamiliar = route_ticket(client, UNRELATED_TEXT)
        observed.forwarded_call = hosted.calls[-1]
        observed.other_job = route_ticket(client, "my invoice", "Translate this.")
        feedback = {"input": CORRECTED_TEXT, "output": {"team": "billing"}}
        native_client.post("/v1/feedback", json=feedback).raise_for_status()

        observed.retraining_output = run_command(*RETRAIN)
        run_command(*EXPORT)
    return observed


def test_the_report_speaks_of_agreement(observed):
    assert "agreement with the teacher" in observed.training_output


def test_shadow_mode_returns_the_hosted_replies_and_measures_the_network(observed):
    assert all(reply.is_hosted for reply in observed.shadowed)
    assert observed.shadow_report["agreement"]["value"] == 1
    assert observed.shadow_report["coverage"]["value"] > 0.6


def test_the_network_answers_most_requests_without_the_hosted_model(observed):
    assert [reply.team for reply in observed.served] == [team for _, team in NEW_ROWS]
    assert observed.hosted_call_count == sum(reply.is_hosted for reply in observed.served)
    assert observed.hosted_call_count < 0.4 * len(NEW_ROWS)


def test_an_unfamiliar_request_reaches_the_hosted_model_as_it_was_sent(observed):
    assert observed.unfamiliar.is_hosted
    assert observed.forwarded_call.instruction == SYSTEM_PROMPT
    assert observed.forwarded_call.body["response_format"]["json_schema"]["name"] == "Routing"


def test_a_request_for_another_job_reaches_the_hosted_model(observed):
    assert observed.other_job.is_hosted


def test_retraining_uses_the_correction_and_the_hosted_reply(observed):
    examples = RunDirectory(observed.directory / "run2").read_split("train")
    outputs = {example.query.input: example.gold for example in examples}
    assert outputs[CORRECTED_TEXT] == {"team": "billing"}
    assert outputs[UNRELATED_TEXT] == {"team": "login"}
    assert "my invoice" not in outputs
    assert "the previous network" in observed.retraining_output


def test_no_file_contains_the_key(observed):
    paths = [path for path in observed.directory.rglob("*") if path.is_file()]
    assert [path for path in paths if API_KEY.encode() in path.read_bytes()] == []


def test_the_export_contains_no_recorded_input(observed):
    recorded_text = json.loads((observed.directory / "calls.jsonl").read_text().splitlines()[0])["request"]["messages"][
        1
    ]
    paths = [path for path in (observed.directory / "model").rglob("*") if path.is_file()]
    assert any("huggingface" in path.parts for path in paths)
    assert [path for path in paths if recorded_text["content"].encode() in path.read_bytes()] == []
