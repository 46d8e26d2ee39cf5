"""The self-test's outcome, as Markdown for a bug report."""

from __future__ import annotations

import platform
import re
from collections.abc import Iterator, Sequence

from torchlift import __version__
from torchlift.report.text import Line, counted
from torchlift.selftest.checks import Bench, Check, Status
from torchlift.verify import Environment

_STYLES = {Status.PASSED: "", Status.FAILED: "red", Status.SKIPPED: "dim"}


def heading(bench: Bench, environment: Environment) -> Iterator[Line]:
    device = f"{environment.accelerator.name} ({bench.device})" if environment.accelerator else "the CPU"
    yield Line(f"### Self-test of torchlift {__version__}", "bold")
    yield Line()
    yield Line(f"- System: {_as_text(platform.platform())}")
    yield Line(f"- Python {environment.python}, torch {_as_text(environment.torch)}")
    yield Line(f"- Device: {_as_text(device)}, with {_as_text(bench.backend)}")
    yield Line()
    yield Line("| Check | Result | Detail |")
    yield Line("|---|---|---|")


def row(check: Check) -> Line:
    return Line(f"| {check.title} | {check.status.value} | {_as_text(check.detail)} |", _STYLES[check.status])


def closing(checks: Sequence[Check], seconds: float) -> Iterator[Line]:
    counts = ((sum(each.status is status for each in checks), status) for status in Status)
    outcome = ", ".join(f"{count} {status.value}" for count, status in counts if count)
    yield Line()
    yield Line(f"{counted(len(checks), 'check')} in {seconds:.0f} s: {outcome}.", "bold")


def _as_text(text: str) -> str:
    """An error's message may hold anything."""
    return re.sub(r"([\\`*\[\]<>|&]|\b_|_\b)", r"\\\1", " ".join(text.split()))
