from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from torchlift import interpreter
from torchlift.cache import cached_findings
from torchlift.cli import options
from torchlift.cli.inputs import open_inputs
from torchlift.cli.output import finish
from torchlift.report.json_report import json_report
from torchlift.report.outcome import Outcome
from torchlift.report.text import check_lines, concise_lines
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.rules import Rule
from torchlift.source.roots import find_homes
from torchlift.workspace import Workspace


@click.command()
@options.selection
@options.inputs
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "concise", "json", "sarif", "github"]),
    default="text",
    help="[default: text]",
)
@click.option("--no-cache", is_flag=True, help="Neither read nor write the findings kept in .torchlift/.")
def check(
    paths: tuple[Path, ...],
    select: list[str],
    ignore: list[str],
    from_torch: str | None,
    target_torch: str | None,
    jobs: int,
    stdin_filename: Path | None,
    force_exclude: bool,
    form: str,
    no_cache: bool,
) -> None:
    """List findings, worst first. Runs none of your code.

    With `-` as the path, it reads one file from standard input.
    """
    interpreter.prepare_for_batches()
    workspace, piped = open_inputs(paths, select, ignore, from_torch, target_torch, stdin_filename, force_exclude)
    is_cached = bool(workspace.targets) and not no_cache and not piped and _may_keep_state(workspace)
    results = cached_findings(workspace, jobs) if is_cached else workspace.rewrite(Policy(), jobs)
    outcome = Outcome(workspace.root, results, other_errors=workspace.errors, sources=workspace.sources)
    if form in ("text", "concise"):
        finish(outcome, check_lines(outcome) if form == "text" else concise_lines(outcome))
    else:
        click.echo(_for_machines(form, outcome, workspace.rules), nl=False)
        if form == "github":
            # A job's log takes commands from standard error too, so a file's name appears only in escaped form.
            click.get_current_context().exit(outcome.exit_code)
        finish(outcome, ())


def _may_keep_state(workspace: Workspace) -> bool:
    """Not where the root may be above the project: in a run over several, or under a stray marker."""
    return find_homes(workspace.paths) == [workspace.root]


def _for_machines(form: str, outcome: Outcome, rules: Sequence[Rule]) -> str:
    if form == "json":
        return json_report(outcome)
    from torchlift.report.github import github_report
    from torchlift.report.sarif import sarif_report

    return sarif_report(outcome, rules) if form == "sarif" else github_report(outcome)
