"""The built-in recipes run from start to finish on a tiny base model."""

import json
import shutil

import pytest
from helpers.training_runs import read_files, run_jobs_in_process, write_finqa_dataset

import slmnet
from slmnet.errors import InputError
from slmnet.evaluation.metrics import EvaluationMetrics
from slmnet.graphs import Network
from slmnet.graphs.config.resolve import resolve_network
from slmnet.training.pipeline import stages
from slmnet.training.pipeline.recipe_loader import load_recipe, update_recipe
from slmnet.utils.files import dump_yaml


def read_json(path):
    return json.loads(path.read_text())


def list_model_names(network_path):
    return list(resolve_network(Network.load(network_path)).model_configs)


@pytest.fixture(scope="module", autouse=True)
def in_process_jobs():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(stages, "run_jobs", run_jobs_in_process)
        yield


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return write_finqa_dataset(tmp_path_factory.mktemp("finqa"))


@pytest.fixture(scope="module")
def paper_options(toy_directory, data_directory):
    base = toy_directory / "base"
    return {"data_directory": data_directory, "base": base, "baseline": base, "limit": 6}


@pytest.fixture(scope="module")
def paper_run(tmp_path_factory, paper_options):
    return slmnet.train("paper-finance", tmp_path_factory.mktemp("paper") / "run", steps=2, **paper_options).directory


def test_the_papers_members_adapt_different_modules(paper_run):
    assert len(read_json(paper_run / "v1" / "adapter_config.json")["target_modules"]) > 4
    assert len(read_json(paper_run / "v2" / "adapter_config.json")["target_modules"]) <= 4


def test_the_steps_option_overrides_the_recipe(paper_run):
    assert read_json(paper_run / "supervisor" / "training.json")["steps"] == 2


def test_the_report_covers_every_variant_and_the_baseline(paper_run):
    metrics = EvaluationMetrics.from_file(paper_run / "metrics.json")
    expected = ["v1", "v2", "threshold", "parallel", "whole network", "baseline"]
    assert [system.name for system in metrics.systems] == expected
    assert metrics.verdict.startswith("The network is not cost-effective")
    assert metrics.setup.protocol.startswith("gold facts as input")


def test_the_command_on_a_finished_run_prints_its_verdict_and_changes_no_file(paper_run, paper_options, run_cli):
    expected_files = read_files(paper_run)
    flags = ["--data", paper_options["data_directory"], "--limit", 6, "--steps", 2]
    flags += ["--base", paper_options["base"], "--baseline", paper_options["baseline"]]
    result = run_cli("train", "paper-finance", "--out", paper_run, *flags)
    assert result.exit_code == 0, result.output
    assert result.output.startswith(EvaluationMetrics.from_file(paper_run / "metrics.json").verdict)
    assert read_files(paper_run) == expected_files


def test_a_finished_run_rejects_another_recipe(paper_run, paper_options):
    expected_files = read_files(paper_run)
    with pytest.raises(InputError, match="another recipe"):
        slmnet.train("paper-finance", paper_run, steps=3, **paper_options)
    assert read_files(paper_run) == expected_files


@pytest.mark.parametrize(
    ("filename", "expected"), [("threshold.yaml", ["v1", "supervisor"]), ("parallel.yaml", ["v1", "v2"])]
)
def test_variants_load_from_a_relocated_directory(paper_run, tmp_path, filename, expected):
    relocated = shutil.copytree(paper_run, tmp_path / "relocated")
    configs = resolve_network(Network.load(relocated / filename)).model_configs
    assert {name: config.adapter for name, config in configs.items()} == {name: relocated / name for name in expected}


@pytest.mark.slow
def test_the_papers_arithmetic_recipe_runs_with_an_oracle(toy_directory, tmp_path):
    metrics = slmnet.train("paper-arithmetic", tmp_path, base=toy_directory / "base", steps=1, limit=5).metrics
    assert metrics.verdict.startswith("With an oracle scorer, the network is not cost-effective")
    assert [system.uses_oracle for system in metrics.systems] == [False, False, True, True, True]
    v1_report, v2_report = (read_json(tmp_path / name / "training.json") for name in ("v1", "v2"))
    assert v1_report["tokens"] < v2_report["tokens"]  # v2 learns the same expressions, with three decimals.


@pytest.mark.parametrize(
    ("name", "supervisor"), [("finance", "large"), pytest.param("finance-gpu", "supervisor", marks=pytest.mark.slow)]
)
def test_the_finance_recipes_augment_and_calibrate(toy_directory, data_directory, tmp_path, name, supervisor):
    recipe, recipe_path, run = load_recipe(name), tmp_path / "recipe.yaml", tmp_path / "run"
    recipe_path.write_text(dump_yaml(update_recipe(recipe, training=recipe.training | {"compile": False})))
    slmnet.train(recipe_path, run, data_directory=data_directory, base=toy_directory / "base", steps=1, limit=30)
    assert list_model_names(run / "whole-network.yaml") == ["v1", "v2", supervisor]
    assert read_json(run / "v1" / "training.json")["rows"] > 30


def test_a_recipe_without_its_data_files_leaves_no_directory(tmp_path):
    with pytest.raises(InputError, match="--data"):
        slmnet.train("paper-finance", tmp_path / "run", data_directory=tmp_path)
    assert not (tmp_path / "run").exists()
