"""Digests, splits and prompts that release 0.4.0 stored. A change to any of these values invalidates users' data."""

import asyncio
import hashlib
import json
import sqlite3
from itertools import islice
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest

from slmnet.data.example import Example, Examples, Query
from slmnet.data.run_directory import RunDirectory
from slmnet.data.serialization import serialize_example
from slmnet.data.splits import SplitSpec, split_stratified
from slmnet.graphs import Completion, Network
from slmnet.graphs.config.digests import compute_default_application_name
from slmnet.graphs.config.resolve import resolve_model, resolve_network
from slmnet.inference import offline_runner
from slmnet.models.files import compute_adapter_digest, compute_base_digest
from slmnet.networks import NETWORKS_DIRECTORY
from slmnet.tasks.arithmetic import Arithmetic
from slmnet.tasks.finance import Finance
from slmnet.tasks.text import Text
from slmnet.training import Row, TrainConfig
from slmnet.training.config import compute_fingerprint
from slmnet.training.pipeline.inputs import compute_stamp
from slmnet.training.pipeline.recipe_loader import parse_recipe
from slmnet.training.pipeline.run import TrainingRun
from slmnet.training.pipeline.split_loader import load_splits

QUESTION = "By what percent did net sales grow in 2024?"
ROWS = [Row("2+2=", "4"), Row("caf\u00e9 'a' \"b\"\n", "x", "page")]
EXAMPLES = [
    Example(Query(f"ticket {index}'s caf\u00e9"), "ab"[index % 2], "ab"[index % 2], kind="ab"[index % 2])
    for index in range(120)
]
PINNED_MODEL = {"base": "owner/model", "revision": "0" * 40}
REMOTE_MODEL = {"base": "hosted", "remote": {"url": "http://127.0.0.1:1/v1", "options": {"seed": 1}}}
SCORER = """{"prompt_version": "text-1", "sure": 0.7,
"panels": {"v1": {"rows": 9, "bias": 1, "weights": {"logprob": 2}}},
"promise": {"precision": 0.8, "bound": 0.81, "right": 0.9, "share": 0.5, "rows": 9},
"models": {"v1": {"base": "owner/model", "revision": "%s", "adapter": null, "precision": "bf16"}}}""" % ("0" * 40)


def compute_sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def build_network(model, task="text", scorer="likelihood"):
    spec = {"version": 1, "task": task, "models": {"v1": model}, "scorer": scorer, "graph": "v1"}
    return Network.of(spec, Path("/nonexistent/network"))


def get_row_numbers(examples):
    return [int(example.query.input.split()[1].removesuffix("'s")) for example in examples]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "a1509b9cf373dc01"),
        ({"steps": 5, "pack_length": 64, "chat": True, "precision": "bf16"}, "de4f4399fd1afd5e"),
        (
            {"start_from": NETWORKS_DIRECTORY / "finance" / "large", "compile": True, "save_steps": 7},
            "a8fa13930f91d2f3",
        ),
    ],
)
def test_training_fingerprint(settings, expected):
    assert compute_fingerprint(TrainConfig(base="owner/model", prompt_version="1", **settings), ROWS) == expected


def test_adapter_digest():
    assert compute_adapter_digest(NETWORKS_DIRECTORY / "finance" / "large") == "baf0bb1380d10abe"


def test_digest_of_a_local_base(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(bytes(range(251)) * 9_000)
    assert compute_base_digest(tmp_path) == "7444f91dccb82959"


def test_split_of_a_table():
    splits = split_stratified(Examples(EXAMPLES))
    expected = [10, 61, 35, 70, 98, 67, 38, 44, 95, 108, 53, 51, 26, 48, 85, 84, 92, 23, 109, 31]
    assert get_row_numbers(splits["test"]) == expected
    assert (
        compute_sha256("".join(serialize_example(row) for name in sorted(splits) for row in splits[name]))
        == "4c721112f1aba5da"
    )


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ({"percent": 10}, [103, 113, 114, 14, 38, 39, 40, 41, 5, 54, 56, 74, 83, 84, 93]),
        ({"rows": 8}, [57, 103, 99, 3, 111, 59, 73, 22]),
    ],
)
def test_split_of_a_recipe(tmp_path, size, expected):
    (tmp_path / "rows.csv").touch()
    task = SimpleNamespace(read=lambda path: Examples(EXAMPLES))
    splits = load_splits(
        task, {"train": SplitSpec(file="rows.csv"), "test": SplitSpec(file="rows.csv", **size)}, tmp_path
    )
    assert get_row_numbers(splits["test"]) == expected


def test_training_directory_stamp(tmp_path):
    (tmp_path / "rows.csv").write_text("input,output\n" + "".join(f"q{index},a{index % 3}\n" for index in range(120)))
    settings = {"task": "text", "data": "rows.csv", "training": PINNED_MODEL, "models": {"v1": {}}, "graph": "v1"}
    recipe = parse_recipe({"version": 1} | settings, tmp_path)
    assert (
        compute_stamp(TrainingRun(recipe, RunDirectory(tmp_path / "run"), tmp_path))
        == "c585e2c14801fc1ed641999978e49d874268b42fb3a7424b03ff42d460be85e5\n"
    )


@pytest.mark.parametrize(
    ("model", "task", "expected"),
    [
        (PINNED_MODEL, "text", "b7a95961cf8a36d4"),
        (PINNED_MODEL | {"chat": True}, "text", "8aa9ad2aef0b9418"),
        (PINNED_MODEL | {"bits": 4}, {"name": "text", "labels": ["yes", "no"]}, "44cc5fef8e4b3b3d"),
        (REMOTE_MODEL, {"name": "text", "labels": ["yes", "no"]}, "78d38ff54aec6402"),
    ],
)
def test_completion_cache_row(tmp_path, monkeypatch, model, task, expected):
    engine = SimpleNamespace(generate=lambda prompts: [Completion("yes", (-0.5,), 3, seconds=0.25)])
    monkeypatch.setattr(offline_runner, "load_remote_engine", lambda config, require_available: engine)
    runner = offline_runner.OfflineRunner(tmp_path, lambda config: engine, lambda: "CPU, float32")
    asyncio.run(runner.bind_model(resolve_model(build_network(model, task), "v1"))("prompt"))
    ((key, value),) = sqlite3.connect(tmp_path / "completions.sqlite").execute("SELECT * FROM completions")
    assert key[:16] == expected
    stored = {"text": "yes", "logprobs": [-0.5], "input_tokens": 3, "error": None, "seconds": 0.25, "counted": None}
    assert json.loads(value).items() >= (stored | {"lost": False}).items()


@pytest.mark.parametrize(
    ("model", "expected"), [(PINNED_MODEL, "42898a65176df324"), (REMOTE_MODEL, "289d496903a33370")]
)
def test_network_digest(model, expected):
    network = build_network(model)
    assert resolve_network(network).digest == expected


def test_network_digest_with_a_scorer_file(monkeypatch):
    network = build_network(PINNED_MODEL, scorer="scorer.json")
    monkeypatch.setattr(Path, "read_bytes", lambda path: SCORER.encode())
    assert resolve_network(network).digest == "f5e577259c2e7ebb"


def test_default_application_name():
    assert compute_default_application_name(build_network(PINNED_MODEL)) == "slmnet-5ba4d84a"


def test_finance_prompt(report_text):
    assert Finance().prompt(Query(QUESTION, report_text)).text.split("\n") == [
        "the following table summarizes our results of operations (in millions)",
        "|2024 Z|2023 Y|2022 X",
        "net sales A|450.0|400.0|372.5",
        "cost of sales B|279.0|256.0|242.1",
        "gross profit C|171.0|144.0|130.4",
        "research and development D|36.0|30.0|28.2",
        "selling and general E|72.0|68.4|65.9",
        "operating income F|63.0|45.6|36.3",
        "other income (expense) G|-4.2|-3.5|1.1",
        "net income H|44.1|31.6|28.0",
        "capital expenditures were $27.5 million in 2024 and $22.0 million in 2023.",
        "at december 31, 2024, we had 1840 employees, of whom 460 worked in service.",
        "Question: by what percent did net sales grow in 2024?",
        "Formula:",
    ]
    assert compute_sha256(Finance().prompt(Query(QUESTION, report_text), "450.0-400.0").text) == "6ba795116dc468ab"


def test_finance_augmentation(report_text):
    task = Finance()
    examples = list(
        task.redraw([Example(Query(QUESTION, report_text), 0.125, " (A Z - A Y) / A Y", "page")], Random(0))
    )
    examples = [*examples, *task.decoys(examples * 5, Random(0))]
    assert (
        compute_sha256("".join(f"{task.prompt(row.query).text}{row.target}" for row in examples)) == "2d5fb73ef8c09be7"
    )


def test_text_prompt():
    task = Text(instruction="Classify.")
    assert task.prompt_version == "text-1-871c477a"
    assert Text().prompt(Query("question", "context")).text == "Context: context\nInput: question\nOutput:\n"
    assert task.prompt(Query("question"), "draft").text == "Classify.\n\nInput: question\nDraft: draft\nOutput:\n"


def test_arithmetic_prompt_and_split():
    task = Arithmetic()
    assert task.prompt(Query("(450-400)/400")).text == "A=450-400\nB=A/400\nSteps:"
    assert compute_sha256("".join(map(serialize_example, islice(task.generate("test"), 20)))) == "e090b1575a3c4ec7"
