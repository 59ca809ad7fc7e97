"""`predict` for a network of encoders, which runs in this process. The engines are fakes."""

import json
import math
import os
import signal
from types import SimpleNamespace

import pytest

from slmnet.errors import ConfigError, InputError, UnavailableError
from slmnet.graphs import Completion, Network
from slmnet.graphs.config.resolve import ResolvedNetwork, resolve_network
from slmnet.inference import batch_prediction, encoder_runner, ray_session
from slmnet.inference.batch_prediction import predict
from slmnet.inference.encoder_runner import can_run_in_process
from slmnet.models.files import ADAPTER_FILES, ADAPTER_METADATA_FILENAME, AdapterMetadata
from slmnet.tasks.text import Text

ENCODERS = {name: {"base": name, "adapter": ".", "encoder": True} for name in ("small", "large")}
REMOTE_FALLBACK = {"base": "hosted", "remote": {"url": "http://127.0.0.1:9/v1"}}
CHUNK_ROWS = 3


def create_network(directory, **models):
    """All encoders share an adapter without weights."""
    metadata = AdapterMetadata(
        base="", revision=None, precision="bf16", prompt_version=Text.prompt_version, encoder=True
    )
    (directory / ADAPTER_METADATA_FILENAME).write_text(metadata.model_dump_json())
    for filename in ADAPTER_FILES:
        (directory / filename).write_text("{}")
    models = ENCODERS | models
    spec = {"version": 1, "task": {"name": "text", "labels": ["yes", "no"]}, "models": models, "scorer": "likelihood"}
    spec["graph"] = {"threshold": {"draft": "small", "supervisor": "large", "blind": True}}
    return Network.of(spec | ({"fallback": "hosted"} if "hosted" in models else {}), directory)


class FakeEncoder:
    """Returns the prompt's first word, with a low probability if the prompt contains the encoder's name."""

    def __init__(self, name, job):
        self.name, self.job = name, job
        job.loaded_names.append(name)

    def generate(self, prompts):
        self.job.batches.append((self.name, list(prompts)))
        if self.job.terminating_prompt in prompts:
            assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
            os.kill(os.getpid(), signal.SIGTERM)
        return [Completion(prompt.split()[0], (math.log(0.2 if self.name in prompt else 0.9),)) for prompt in prompts]


class UnavailableEndpoint:
    def generate(self, prompts):
        yield from (Completion("", error="status 503", is_unavailable=True) for _ in prompts)
        raise ConfigError("As OpenAIEngine does after its last completion.")


@pytest.fixture(autouse=True)
def disconnected_from_ray(monkeypatch):
    """Other tests of this process may have connected to Ray."""
    monkeypatch.setattr(ray_session, "sys", SimpleNamespace(modules={}))


@pytest.fixture
def job(monkeypatch, tmp_path):
    job = SimpleNamespace(loaded_names=[], batches=[], terminating_prompt=None)
    input_path, output_path = tmp_path / "in.jsonl", tmp_path / "out.jsonl"

    def run(*inputs, **models):
        input_path.write_text("".join(f"{json.dumps({'input': text})}\n" for text in inputs))
        return predict(create_network(tmp_path, **models), input_path, output_path)

    job.run = run
    job.read_column = lambda name: [json.loads(line).get(name) for line in output_path.read_text().splitlines()]
    monkeypatch.setattr(batch_prediction, "CHUNK_ROWS", CHUNK_ROWS)
    monkeypatch.setattr(encoder_runner, "load_engine", lambda config, cpu: FakeEncoder(config.base, job))
    monkeypatch.setattr(encoder_runner.gc, "unfreeze", lambda: None)
    monkeypatch.setattr(ResolvedNetwork, "download_models", lambda resolved: {})
    previous_handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    yield job
    signal.signal(signal.SIGTERM, previous_handler)


def test_each_row_has_the_answer_to_its_own_query(job):
    job.run("yes", "no small", "no", "yes small", "no")
    assert job.read_column("value") == ["yes", "no", "no", "yes", "no"]


def test_each_model_gets_one_batch_for_each_chunk(job):
    job.run("yes small", "no", "no small", "no")
    assert job.batches == [
        ("small", ["yes small", "no", "no small"]),
        ("large", ["yes small", "no small"]),
        ("small", ["no"]),
    ]


@pytest.mark.parametrize(("text", "expected_names"), [("yes", ["small"]), ("yes small", ["small", "large"])])
def test_a_model_is_loaded_once_and_only_if_it_is_called(job, text, expected_names):
    job.run(*[text] * 2 * CHUNK_ROWS)
    assert job.loaded_names == expected_names


def test_invalid_rows_become_error_rows(job, monkeypatch):
    def format_encoder_input(task, query):
        if query.input == "rejected":
            raise InputError("The task rejects it.")
        return query.input

    monkeypatch.setattr(Text, "format_encoder_input", format_encoder_input)
    assert job.run(" ", "rejected", "no").error_count == 2
    assert job.read_column("reason") == ["The question is empty.", "The task rejects it.", None]
    assert job.read_column("value") == [None, None, "no"]


def test_a_terminated_run_resumes_after_its_last_chunk(job):
    inputs = [f"yes {index}" for index in range(2 * CHUNK_ROWS)]
    job.terminating_prompt = inputs[-1]
    with pytest.raises(KeyboardInterrupt):
        job.run(*inputs)
    job.terminating_prompt, job.batches = None, []
    job.run(*inputs)
    assert job.batches == [("small", inputs[CHUNK_ROWS:])]
    assert job.read_column("input") == inputs


def test_the_signal_handler_is_restored(job):
    job.run("yes")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_unavailable_fallback_stops_the_run_after_the_earlier_rows(job, monkeypatch):
    monkeypatch.setattr(encoder_runner, "load_remote_engine", lambda config: UnavailableEndpoint())
    with pytest.raises(UnavailableError, match="line 2: status 503"):
        job.run("yes", "no small large", "no", hosted=REMOTE_FALLBACK)
    assert job.read_column("input") == ["yes"]


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        ({}, True),
        ({"hosted": REMOTE_FALLBACK}, True),
        ({"hosted": {"base": "decoder"}}, False),
        ({"large": {"base": "decoder"}}, False),
        ({"large": REMOTE_FALLBACK}, False),
    ],
)
def test_only_encoders_and_a_remote_fallback_run_in_process(tmp_path, models, expected):
    assert can_run_in_process(resolve_network(create_network(tmp_path, **models)), 0) == expected


@pytest.mark.parametrize(
    ("visible_count", "gpus", "expected"),
    [(0, None, True), (1, None, True), (2, None, False), (2, 1, True), (2, 0, True), (0, 1, False), (0, -1, False)],
)
def test_at_most_one_device_is_used_in_process(monkeypatch, tmp_path, visible_count, gpus, expected):
    monkeypatch.setattr(encoder_runner, "list_visible_gpus", lambda: [None] * visible_count)
    assert can_run_in_process(resolve_network(create_network(tmp_path)), gpus) == expected


def test_a_configured_cluster_is_preferred(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")
    assert not can_run_in_process(resolve_network(create_network(tmp_path)), 0)
