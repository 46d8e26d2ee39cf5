from __future__ import annotations

from pathlib import Path

import click

from torchlift.cli import options
from torchlift.cli.output import finish
from torchlift.report.json_report import json_report
from torchlift.report.outcome import Outcome
from torchlift.report.text import check_lines
from torchlift.rewrite.policy import Policy
from torchlift.workspace import open_workspace


@click.command()
@options.selection
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="[default: text]")
def check(
    paths: tuple[Path, ...], select: list[str], ignore: list[str], from_torch: str | None, jobs: int, form: str
) -> None:
    """List findings, worst first. Runs none of your code."""
    workspace = open_workspace(paths, select, ignore, from_torch)
    outcome = Outcome(workspace.root, workspace.rewrite(Policy(), jobs), other_errors=workspace.errors)
    if form == "json":
        click.echo(json_report(outcome), nl=False)
    finish(outcome, check_lines(outcome) if form == "text" else ())
