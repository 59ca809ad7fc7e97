"""Each benchmark runs in its quick mode, on a tiny model and synthetic data. No timing is asserted."""

import gzip
import importlib
import json
import runpy
import shutil
import subprocess
import sys

import pytest
import yaml
from helpers.example_filing import QUARTERLY_FILING
from helpers.paths import REPOSITORY_ROOT
from helpers.tiny_encoders import UNRELATED_TEXT, build_label_rows, build_label_set_rows, create_encoder, write_table

BENCHMARKS = REPOSITORY_ROOT / "benchmarks"
needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="Needs Chromium, to print a PDF.")


def run_benchmark(name, *arguments):
    result = subprocess.run([sys.executable, BENCHMARKS / name, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def run_in_process(monkeypatch, capsys):
    """For a benchmark that starts no Ray. It saves importing the libraries again."""
    monkeypatch.syspath_prepend(BENCHMARKS)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        try:
            runpy.run_path(BENCHMARKS / name, run_name="__main__")
        except SystemExit as exit_error:
            assert not exit_error.code
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def finqa_file(tmp_path_factory):
    records = [
        {
            "id": f"page{page}-{index}",
            "pre_text": ["results ( in millions ) ."],
            "table": [["", "2024", "2023"], ["net sales", f"{450 + page}", "400"]],
            "post_text": ["."],
            "qa": {"question": question, "program": f"subtract({450 + page}, 400)", "exe_ans": 50 + page},
        }
        for page in range(8)
        for index, question in enumerate(["what was the change in net sales?", "by how much did net sales grow?"])
    ]
    (path := tmp_path_factory.mktemp("finqa") / "dev.json").write_text(json.dumps(records))
    return path


@pytest.fixture(scope="module")
def network_file(toy_directory):
    """The task's token limit is lowered, since an untrained model always reaches it."""
    model, task = {"base": "base", "bits": 8}, "short_finance:ShortFinance"
    (toy_directory / "short_finance.py").write_text(
        "from slmnet.tasks.finance import Finance\n"
        "class ShortFinance(Finance):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.max_new_tokens = 2\n"
    )
    spec = {"version": 1, "task": task, "models": {"v1": model}, "scorer": "likelihood", "graph": "v1"}
    (path := toy_directory / "benchmark.yaml").write_text(yaml.safe_dump(spec))
    return path


@pytest.mark.slow
def test_speed(finqa_file, network_file):
    sections = [f"--only={section}" for section in ("single", "overhead", "training", "accuracy")]
    output = run_benchmark("speed.py", finqa_file, "--quick", network_file, *sections)
    for expected in ("one request", "throughput", "graph overhead", "RATIO training", "ACCURACY v1, bits: 8"):
        assert expected in output


@pytest.mark.slow
def test_memory_usage(finqa_file, network_file):
    assert "MEMORY" in run_benchmark("speed.py", finqa_file, "--quick", network_file, "--only=memory")


def test_gpu(run_in_process, finqa_file, toy_directory):
    assert "3b, slmnet (" in run_in_process("gpu.py", finqa_file, "--quick", toy_directory / "base", "--only", "3b")


@pytest.mark.slow
@needs_browser
def test_interfaces(network_file):
    assert "slmnet ask, server up" in run_benchmark("interfaces.py", network_file, "--quick")


@needs_browser
def test_real_reports(run_in_process, network_file):
    assert "PDF: 0 of 1 correct" in run_in_process("real_reports.py", network_file, "--quick")


def test_filings(run_in_process, network_file, tmp_path):
    (tmp_path / "filing.txt").write_text(QUARTERLY_FILING)
    record = {"file": "filing.txt", "question": "Revenue in Q2 2024?", "kind": "lookup", "expected": 2500}
    evidence = {"tolerance": 0.5, "evidence": {"operands": {"a": 2500}, "formula": "a"}}
    (tmp_path / "questions.jsonl").write_text(json.dumps(record | evidence))
    assert "| Retrieval | 1 of 1 |" in run_in_process("filings.py", network_file, tmp_path)


def test_log_import():
    assert "| 10,000 | 9,900 |" in run_benchmark("log_import.py", "--quick")


def test_replay(run_in_process):
    assert "0 new calls" in run_in_process("replay.py", "--quick")


@pytest.fixture
def suite(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("suite")


def write_suite(directory):
    tables = {"clinc150/out_of_scope_test": [(UNRELATED_TEXT, "oos")]}
    for name, build_rows in (("clinc150", build_label_rows), ("goemotions", build_label_set_rows)):
        for seed, (split, row_count) in enumerate({"train": 200, "validation": 20, "test": 20}.items()):
            tables[f"{name}/{split}"] = build_rows(row_count, seed)
    for name, rows in tables.items():
        (path := directory / f"{name}.csv.gz").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(write_table(path, rows).read_bytes()))
    return directory


@pytest.mark.usefixtures("in_process_training")
def test_suite(suite, run_cli, monkeypatch, tmp_path):
    """The commands run in this process, which saves starting Ray and importing torch for each."""
    lines = []

    def run_slmnet(*arguments, watched_path=None):
        result = run_cli(*arguments)
        assert result.exit_code == 0, result.output
        return suite.Timing(2, 1)

    monkeypatch.setattr(suite, "run_slmnet", run_slmnet)
    monkeypatch.setattr(suite, "print", lambda line, flush: lines.append(line), raising=False)
    names = [suite.Benchmark.CLINC150, suite.Benchmark.GOEMOTIONS]
    suite.main(write_suite(tmp_path / "data"), tmp_path / "out", names, quick=str(create_encoder(tmp_path / "base")))
    slmnet_results = {metric: result for _, metric, result, *_ in (line.split(" | ") for line in lines)}
    assert slmnet_results["Accuracy, whatever the status"] == "100.0%"
    assert slmnet_results["Out-of-scope recall"] == "100.0%"
    assert float(slmnet_results["Macro-F1"]) > 80


def test_suite_macro_f1_counts_a_row_without_a_value_as_no_label(suite):
    assert suite.format_macro_f1([["a"], ["a"], None], [["a"], ["a"], ["b"]]) == "50.0"


def test_suite_json_metrics_count_a_row_without_a_value_as_invalid(suite):
    reference = {"intent": "play", "slots": {"artist": ["x"]}}
    values = [reference, {"intent": "play", "slots": {}}, {"intent": "play"}, None]
    rows = suite.measure_json(values, ["play"] * 4, [reference] * 4, json.dumps({"required": ["slots"]}))
    expected = {"Exact match": "25.0%", "Valid by the schema": "50.0%", "Intent accuracy": "75.0%"}
    assert {row.metric: row.slmnet for row in rows} == expected


def test_suite_reuses_a_finished_training_run(suite, tmp_path):
    (tmp_path / "snips").mkdir()
    (tmp_path / "snips.timing.json").write_text(json.dumps({"seconds": 7, "first_file_seconds": 3}))
    assert suite.Suite(tmp_path, tmp_path, "test", None, "", None).train_network(suite.Benchmark.SNIPS)[1] == (7, 3)


def test_suite_does_not_time_a_resumed_training_run(suite, tmp_path):
    (tmp_path / "snips").mkdir()
    with pytest.raises(SystemExit, match="is unfinished"):
        suite.Suite(tmp_path, tmp_path, "test", None, "", None).train_network(suite.Benchmark.SNIPS)
