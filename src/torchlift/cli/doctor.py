from __future__ import annotations

import tempfile
from pathlib import Path

import click

from torchlift.cli import options
from torchlift.cli.output import show
from torchlift.report.text import Line


@click.command()
@options.python
def doctor(python: str | None) -> None:
    """Say what this machine can compile, and why not. Runs none of your code."""
    from torchlift.report.words.compiling import probe_text
    from torchlift.verify import Options, Verifier, why_no_gpu

    is_healthy = True
    with tempfile.TemporaryDirectory() as nothing, Verifier(Path(nothing), Options(python=python)) as verifier:
        machine = verifier.machine
        gpu = machine.gpu or f"none, because {why_no_gpu(machine)}"
        show([Line(f"Python {machine.python}, torch {machine.torch}", "bold"), Line(f"GPU: {gpu}")])
        for probe, reply in verifier.probe():
            failure = probe_text(reply)
            is_healthy &= not failure
            outcome, style = (f"fails: {failure}", "red") if failure else ("compiles", "green")
            show([Line(f"{probe.device.value:<5}{probe.backend:<10} {outcome}", style)])
    click.get_current_context().exit(0 if is_healthy else 1)
