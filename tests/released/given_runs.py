"""Runs whichever torchlift is imported on copies of the files in `given/`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
GIVEN = HERE / "given"
STORED = HERE / "stored"
COMMAND = [sys.executable, "-m", "torchlift"]


def run_command(folder, *arguments, **options):
    return subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True, input="", **options)


def given_project(folder):
    return shutil.copytree(GIVEN / "project", folder / "project")


def with_private_rules(folder):
    """An environment in which the package of private rules is installed."""
    site = shutil.copytree(GIVEN / "private", folder / "site")
    (site / "team_rules-1.0.dist-info").mkdir()
    (site / "team_rules-1.0.dist-info/METADATA").write_text("Name: team-rules\nVersion: 1.0\n")
    (site / "team_rules-1.0.dist-info/entry_points.txt").write_text("[torchlift.rules]\nteam = team_rules\n")
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))}


def private_diff(folder):
    options = ["--select", "team", "--unsafe", "--diff"]
    return run_command(given_project(folder), "fix", *options, env=with_private_rules(folder)).stdout
