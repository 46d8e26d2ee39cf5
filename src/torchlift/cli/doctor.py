from __future__ import annotations

import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchlift.cli import options
from torchlift.cli.output import show
from torchlift.report.text import Line

if TYPE_CHECKING:
    from torchlift.verify import Verifier


@click.command()
@click.option("--self-test", is_flag=True, help="Migrate, verify and time small samples, and print a page to share.")
@options.python
@options.device
def doctor(self_test: bool, python: str | None, device: str) -> None:
    """Say what this machine can compile, and why not. Runs none of your code."""
    from torchlift.verify import Options, Verifier

    with tempfile.TemporaryDirectory() as folder, Verifier(Path(folder), Options(device, python=python)) as verifier:
        is_healthy = _self_test(verifier, Path(folder)) if self_test else _probe(verifier)
    click.get_current_context().exit(0 if is_healthy else 1)


def _probe(verifier: Verifier) -> bool:
    from torchlift.report.words.compiling import probe_text
    from torchlift.verify import Device, why_not_there

    machine, found, is_healthy = verifier.machine, verifier.machine.accelerator, True
    label = "GPU" if found is None or Device.of_accelerator(found.kind).is_gpu else "Accelerator"
    name = found.name if found else f"none, because {why_not_there(machine)}"
    show([Line(f"Python {machine.python}, torch {machine.torch}", "bold"), Line(f"{label}: {name}")])
    for probe, reply in verifier.probe():
        failure, kind = probe_text(reply), found.kind if found and probe.device.is_accelerator else "cpu"
        is_healthy &= not failure
        outcome, style = (f"fails: {failure}", "red") if failure else ("compiles", "green")
        show([Line(f"{kind:<4} {probe.backend:<10} {outcome}", style)])
    return is_healthy


def _self_test(verifier: Verifier, folder: Path) -> bool:
    from torchlift.analysis.project.requirements import parse_version
    from torchlift.selftest import page
    from torchlift.selftest.checks import Bench, Status, run_checks

    verifier.check_request()
    started, environment = time.monotonic(), verifier.environment
    used = environment.accelerator
    backend = "aot_eager" if used and not environment.gpu else "inductor"  # which writes no code for other devices
    bench = Bench(
        folder, verifier.python, parse_version(environment.torch) or (0, 0), used.kind if used else "cpu", backend
    )
    show(page.heading(bench, environment))
    checks = []
    for check in run_checks(bench):
        checks.append(check)
        show([page.row(check)])
    show(page.closing(checks, time.monotonic() - started))
    return all(each.status is not Status.FAILED for each in checks)
