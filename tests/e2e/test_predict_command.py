"""`slmnet predict` as a process that is killed and then rerun."""

import json
import os
import signal
import subprocess
import time
from types import SimpleNamespace

import psutil
import pytest
from helpers.cli_process import BIN_DIRECTORY, run_cli_process
from helpers.network_files import write_network

pytestmark = [pytest.mark.ray, pytest.mark.slow]

ROW_COUNT, INVALID_LINE = 200, 181


@pytest.fixture(scope="module")
def job(toy_directory, tmp_path_factory):
    """Kill a run after its first rows, and resume it."""
    directory = tmp_path_factory.mktemp("predict")
    input_path, output_path = directory / "in.jsonl", directory / "out.jsonl"
    lines = [
        json.dumps({"id": f"r{index}", "input": f"what{index % 40}", "context": "one" * (index % 2)})
        for index in range(ROW_COUNT)
    ]
    lines[INVALID_LINE - 1] = "{broken"
    input_path.write_text("\n".join(lines))
    network_path = write_network(toy_directory, "single_model", "v1")
    arguments = ["predict", network_path, input_path, "--out", output_path]
    with subprocess.Popen([BIN_DIRECTORY / "slmnet", *arguments], start_new_session=True) as process:
        while not output_path.exists() or output_path.read_text().count("\n") < 3:
            assert process.poll() is None
            time.sleep(0.01)
        descendants = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGKILL)
    for survivor in psutil.wait_procs(descendants, timeout=1)[1]:
        survivor.kill()
    partial_output = output_path.read_text()
    assert partial_output.count("\n") < INVALID_LINE - 1
    resumed_run = run_cli_process(*arguments)
    return SimpleNamespace(
        network_path=network_path,
        input_path=input_path,
        output_path=output_path,
        partial_output=partial_output,
        resumed_run=resumed_run,
        rows=[json.loads(line) for line in output_path.read_text().splitlines()],
    )


def test_a_killed_run_resumes_after_its_written_rows(job):
    assert "Resuming after" in job.resumed_run.stderr
    assert job.output_path.read_text().startswith(job.partial_output)


def test_rows_are_written_once_in_input_order(job):
    assert [row["line"] for row in job.rows] == list(range(1, ROW_COUNT + 1))
    assert job.rows[-1]["id"] == f"r{ROW_COUNT - 1}"


def test_each_row_has_the_answer_to_its_own_query(job):
    rows = [row for row in job.rows if row["line"] != INVALID_LINE]
    assert {row["value"] for row in rows} == {"one"}
    assert [row["confidence"] for row in rows] == [0.1 if row["line"] % 2 else 0.9 for row in rows]


def test_an_invalid_row_is_reported_and_sets_the_exit_code(job):
    assert job.rows[INVALID_LINE - 1]["status"] == "error"
    assert f"line {INVALID_LINE}: The row is not a JSON object." in job.resumed_run.stderr
    assert job.resumed_run.returncode == 1


def test_a_finished_run_prints_only_its_summary(job, run_cli):
    result = run_cli("predict", job.network_path, job.input_path, "--out", job.output_path)
    assert result.output == f"{job.output_path} has all {ROW_COUNT} rows (invalid: 1).\n"


def test_the_output_of_another_input_is_not_resumed(job, run_cli, tmp_path):
    (input_path := tmp_path / "in.jsonl").write_text(job.input_path.read_text().partition("\n")[2])
    result = run_cli("predict", job.network_path, input_path, "--out", job.output_path)
    assert "another network or input" in result.output
