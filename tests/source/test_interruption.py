"""Whenever a run is killed, and however many run at once, each file is wholly old or wholly new."""

import random
import subprocess
import sys

import pytest

from helpers import run, write_files

PADDING = "# padding\n" * 20_000
OLD, NEW = (f"import torch\ny = torch.{name}(1, 2)\n{PADDING}" for name in ("Tensor", "empty"))
NAMES = [f"file{number:02}.py" for number in range(24)]


def start(folder):
    command = [sys.executable, "-m", "torchlift", "fix", "--jobs", "1"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_while_files_are_saved_tears_none(tmp_path, seed):
    write_files(tmp_path, dict.fromkeys(NAMES, OLD))
    watched, process = tmp_path / random.Random(seed).choice(NAMES[:12]), start(tmp_path)
    while watched.stat().st_size == len(OLD) and process.poll() is None:
        pass
    process.kill()
    process.communicate()
    assert watched.read_text() == NEW
    assert {(tmp_path / name).read_text() for name in NAMES} <= {OLD, NEW}
    assert {path.read_text() for path in (tmp_path / ".torchlift").rglob("*.py")} == {OLD}
    run("undo", tmp_path)
    assert {(tmp_path / name).read_text() for name in NAMES} == {OLD} and not list(tmp_path.glob(".torchlift-*"))


def test_two_runs_at_once_leave_every_file_fixed(tmp_path):
    write_files(tmp_path, dict.fromkeys(NAMES, OLD))
    complaints = [line for each in [start(tmp_path), start(tmp_path)] for line in each.communicate()[1].splitlines()]
    assert all("changed on disk" in line for line in complaints)
    assert {(tmp_path / name).read_text() for name in NAMES} == {NEW}
