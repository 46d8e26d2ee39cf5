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
    from torchlift.verify.session import Options, Session

    is_healthy = True
    with tempfile.TemporaryDirectory() as nothing, Session(Path(nothing), Options(python=python)) as session:
        machine = session.machine
        gpu = machine["gpu"] or f"none, because {machine['no_gpu']}"
        show([Line(f"Python {machine['python']}, torch {machine['torch']}", "bold"), Line(f"GPU: {gpu}")])
        for device in ("cpu", "cuda") if machine["gpu"] else ("cpu",):
            for backend in ("aot_eager", "inductor"):
                reply = session.run({"task": "probe", "device": device, "backend": backend})
                failure = reply.get("crash") or reply["failure"]
                is_healthy &= not failure
                show(
                    [
                        Line(
                            f"{device:<5}{backend:<10} {f'fails: {failure}' if failure else 'compiles'}",
                            "red" if failure else "green",
                        )
                    ]
                )
    click.get_current_context().exit(0 if is_healthy else 1)
