"""Whole projects, migrated as a user would."""

import json
import shutil
import subprocess
import sys

import pytest

from helpers import REPOSITORY, commit_all, git, run_process

#: Each project's script, and whether the original still runs.
PROJECTS = {"vae_demo": ("train.py", False), "gan_script": ("gan.py", True), "packaged_rnn": ("run.py", True)}


def texts(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}


def output(folder, script):
    done = subprocess.run([sys.executable, "-B", script], cwd=folder, capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else None


@pytest.mark.parametrize("name", PROJECTS)
def test_a_project_is_migrated_as_expected_and_runs(tmp_path, name):
    before, after = (REPOSITORY / "corpus" / name / side for side in ("before", "after"))
    project = shutil.copytree(before, tmp_path / name)
    commit_all(project)
    result = run_process(project, "migrate", "--repair", "--device", "cpu", "--report", tmp_path / "report.json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert texts(project) == texts(after)
    assert git(project, "status", "--porcelain", "--ignored").count(b" M ") == len(
        git(project, "status", "-s").splitlines()
    )
    functions = json.loads((tmp_path / "report.json").read_text())["functions"]
    assert functions and {each["verdict"] for each in functions} <= {"equal", "repaired"}
    assert {each["compile"] for each in functions} <= {"one-graph", "not-run"}
    assert run_process(project, "migrate", "--repair").stdout.startswith("Nothing to change")

    script, still_runs = PROJECTS[name]
    printed = output(project, script)
    assert printed and output(before, script) == (printed if still_runs else None)
