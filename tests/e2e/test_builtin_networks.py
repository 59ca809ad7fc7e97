"""The built-in networks on their real base model: from a wheel, through `make run`, and from Python."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers.paths import REPOSITORY_ROOT

from slmnet.cli.output import print_answer
from slmnet.graphs import Answer

QUESTION = "By what percent did net sales grow in 2024?"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution."""
    directory = tmp_path_factory.mktemp("wheel")
    ignore = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    source = shutil.copytree(REPOSITORY_ROOT, directory / "source", ignore=ignore)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", directory], cwd=source, check=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as archive:
        yield archive


def test_the_wheel_contains_one_package_and_no_tests(wheel):
    assert {name.split("/")[0] for name in wheel.namelist() if "dist-info" not in name} == {"slmnet"}
    assert [name for name in wheel.namelist() if "tests/" in name] == []


@pytest.mark.parametrize("package", ["networks", "evaluation", "actors", "training"])
def test_the_wheel_contains_the_package_data(wheel, package):
    paths = [path for path in (REPOSITORY_ROOT / package).rglob("*.*") if "__pycache__" not in path.parts]
    assert {f"slmnet/{path.relative_to(REPOSITORY_ROOT)}" for path in paths} - set(wheel.namelist()) == set()


@pytest.mark.slow
def test_the_installed_wheel_runs_the_papers_chain(wheel, tmp_path, builtin_base_model, capsys):
    wheel.extractall(tmp_path / "site")
    script = f"import slmnet.cli.main as cli; assert cli.__file__.startswith({str(tmp_path)!r}); cli.main()"
    context_path = REPOSITORY_ROOT / "examples" / "report.txt"
    arguments = ["ask", QUESTION, "--context", context_path, "--network", "paper-chain", "--json"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stderr == ""
    assert result.returncode == 0

    answer = Answer.model_validate_json(result.stdout)
    first_step, last_step = answer.steps[0], answer.steps[-1]
    assert first_step.stage == 1
    assert first_step.output == "(450.0-400.0)/400.0"
    assert last_step.stage == 2
    assert answer.status == "answered"
    assert answer.oracle
    assert answer.value == float(last_step.working.rpartition("=")[2])
    assert answer.value == pytest.approx(0.125, rel=0.04)
    print_answer(answer)
    output = capsys.readouterr().out
    for expected in (answer.display, first_step.output, "net sales, 2024", "Confidence", "Oracle", "draft"):
        assert expected in output


def test_the_command_of_make_run_prints_the_readmes_answer(builtin_base_model, run_cli):
    arguments = shlex.split(re.search(r"slmnet (ask .*)", (REPOSITORY_ROOT / "Makefile").read_text())[1])
    with contextlib.chdir(REPOSITORY_ROOT):
        exit_code, output = run_cli(*arguments)
    expected = re.search(r"```text\n(.*?)\nConfidence", (REPOSITORY_ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert exit_code == 0
    assert "(answered)" in output
    assert output.split()[: len(expected.split())] == expected.split()


@pytest.mark.ray
@pytest.mark.slow
def test_the_python_example_runs(builtin_base_model):
    output = subprocess.check_output([sys.executable, REPOSITORY_ROOT / "examples" / "handle.py"], text=True)
    assert [line.split()[0] for line in output.splitlines()] == ["12.5%", "$27", "$12.5"]
