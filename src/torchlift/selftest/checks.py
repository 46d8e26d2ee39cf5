"""Runs the commands as a user would, and holds their reports against what is known to be right."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from torchlift.analysis.project.requirements import Version, version_text
from torchlift.report.commands import quoted
from torchlift.selftest import projects
from torchlift.verify import OLDEST_FOR_STEPS

#: The first with `torch.library.custom_op`.
_OLDEST_FOR_OPERATORS = (2, 4)


class Status(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Check:
    title: str
    status: Status
    detail: str


@dataclass(frozen=True)
class Bench:
    """Where the checks run."""

    folder: Path
    python: str
    torch: Version
    #: As `torch.device` calls it.
    device: str
    backend: str


class _NoReport(Exception):
    """Holds the command's last words."""


def run_checks(bench: Bench) -> Iterator[Check]:
    for title, part in (("Migrating", _migrating), ("Refusing", _refusing), ("Timing", _timing)):
        try:
            yield from part(bench)
        except _NoReport as error:
            yield Check(title, Status.FAILED, str(error))


def _migrating(bench: Bench) -> Iterator[Check]:
    has_operators = bench.torch >= _OLDEST_FOR_OPERATORS
    samples = projects.MIGRATED | ({"custom_operator.py": projects.OPERATOR} if has_operators else {})
    folder = _written(bench.folder / "migrated", {name: each.text for name, each in samples.items()})
    report = _report(bench, folder, "migrate", "--repair")
    for name, sample in samples.items():
        found = next((each for each in report["functions"] if each["path"] == name and each["scope"]), None)
        held = [
            each["held_back"]["reason"] for each in report["findings"] if each["path"] == name and each["held_back"]
        ]
        if found is None or sample.wanted not in (folder / name).read_text("utf-8"):
            yield Check(f"Migrates {sample.title}", Status.FAILED, "; ".join(held) or "it was not rewritten and run")
            continue
        is_right = found["verdict"] in ("equal", "repaired") and found["compile"] == "one-graph"
        detail = f"{found['verdict']} on {found['device']}; {found['compile']} with {found['backend']}"
        detail = "; ".join(filter(None, [detail, found["reason"], found["compile_reason"]]))
        yield _check(f"Migrates {sample.title}", is_right and found["device"] == bench.device, detail)
    if not has_operators:
        yield _skipped(f"Migrates {projects.OPERATOR.title}", _OLDEST_FOR_OPERATORS)


def _refusing(bench: Bench) -> Iterator[Check]:
    for side, is_wrong in (("old", False), ("new", True)):
        _written(bench.folder / side, {name: each.text(is_wrong=is_wrong) for name, each in projects.PLANTED.items()})
    results = {each["path"]: each for each in _report(bench, bench.folder, "verify", "old", "new")["functions"]}
    for name, planted in projects.PLANTED.items():
        found = next((each for path, each in results.items() if Path(path).name == name), None)
        detail = f"{found['verdict']}: {found['reason'] or 'no difference was seen'}" if found else "it did not run"
        yield _check(f"Refuses {planted.title}", found is not None and found["verdict"] == "differs", detail)


def _timing(bench: Bench) -> Iterator[Check]:
    title = "Compiles and times a mixed-precision step"
    if bench.torch < OLDEST_FOR_STEPS:
        yield _skipped(title, OLDEST_FOR_STEPS)
        return
    folder = _written(bench.folder / "trained", {"train.py": projects.TRAINING})
    report = _report(bench, folder, "migrate", "--compile", "--run", f"{quoted(bench.python)} train.py {bench.device}")
    speed = report["speed"]
    if speed is None:
        yield Check(title, Status.FAILED, "; ".join(report["program"]["summary"]))
        return
    after = speed["after"]
    if after["error"] or not after["compiled_seconds"]:
        yield Check(title, Status.FAILED, " ".join(speed["summary"]))
        return
    times = f"{after['eager_seconds'] * 1000:.2f} ms eager, {after['compiled_seconds'] * 1000:.2f} ms compiled"
    is_placed = (speed["device"] == "cpu") == (bench.device == "cpu")
    yield _check(title, after["graphs"] == 1 and is_placed, f"{times}, on {speed['device']}; graphs: {after['graphs']}")


def _check(title: str, holds: bool, detail: str) -> Check:
    return Check(title, Status.PASSED if holds else Status.FAILED, detail)


def _skipped(title: str, needed: Version) -> Check:
    return Check(title, Status.SKIPPED, f"it needs torch {version_text(needed)}")


def _written(folder: Path, files: Mapping[str, str]) -> Path:
    folder.mkdir()
    # This makes it a project of its own, whatever holds the temporary folder.
    for name, text in {"pyproject.toml": "", **files}.items():
        (folder / name).write_text(text, "utf-8")
    return folder


def _report(bench: Bench, folder: Path, *arguments: str) -> Any:
    """The JSON report of one command."""
    report = folder / "report.json"
    place = ["--python", bench.python, "--device", bench.device, "--backend", bench.backend]
    command = [sys.executable, "-m", "torchlift", *arguments, *place, "--no-cache", "--report", str(report)]
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if not report.exists():
        raise _NoReport(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")
    return json.loads(report.read_text("utf-8"))
