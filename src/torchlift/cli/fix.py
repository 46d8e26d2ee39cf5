from __future__ import annotations

from pathlib import Path

import click

from torchlift.cli import options
from torchlift.cli.output import deliver, entry_limit, finish
from torchlift.report.outcome import Outcome
from torchlift.report.text import Summary
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.rules import FixClass
from torchlift.workspace import open_workspace


@click.command()
@options.selection
@click.option("--unsafe", is_flag=True, help="Also make the fixes that the source alone cannot prove.")
@options.changing
def fix(
    paths: tuple[Path, ...],
    select: list[str],
    ignore: list[str],
    from_torch: str | None,
    jobs: int,
    unsafe: bool,
    repair: bool,
    diff: bool,
    verbose: bool,
) -> None:
    """Make the safe fixes. Runs none of your code."""
    workspace = open_workspace(paths, select, ignore, from_torch)
    policy = Policy(frozenset({FixClass.SAFE, *[FixClass.UNSAFE] * unsafe, *[FixClass.REPAIR] * repair}))
    outcome = Outcome(workspace.root, workspace.rewrite(policy, jobs), other_errors=workspace.errors)
    deliver(workspace, outcome, as_diff=diff)
    finish(outcome, Summary(outcome, entry_limit(verbose)).of_fixing(), to_stderr=diff)
