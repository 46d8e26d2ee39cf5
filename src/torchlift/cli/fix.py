from __future__ import annotations

from pathlib import Path

import click

from torchlift import interpreter
from torchlift.cli import options
from torchlift.cli.inputs import open_inputs
from torchlift.cli.output import deliver, entry_limit, finish
from torchlift.report.outcome import Outcome
from torchlift.report.summary import Summary
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.rules import FixClass


@click.command()
@options.selection
@options.inputs
@click.option("--unsafe", is_flag=True, help="Also make the fixes that the source alone cannot prove.")
@options.compiling("With --unsafe: also add settings of the compiler, which hold for the whole process.")
@options.changing
def fix(
    paths: tuple[Path, ...],
    select: list[str],
    ignore: list[str],
    from_torch: str | None,
    target_torch: str | None,
    jobs: int,
    stdin_filename: Path | None,
    force_exclude: bool,
    unsafe: bool,
    compiles: bool,
    repair: bool,
    diff: bool,
    verbose: bool,
) -> None:
    """Make the safe fixes. Runs none of your code.

    With `-` as the path, it reads one file from standard input and prints it, fixed.
    """
    interpreter.prepare_for_batches()
    workspace, piped = open_inputs(
        paths, select, ignore, from_torch, target_torch, stdin_filename, force_exclude, may_write=not diff
    )
    classes = {FixClass.SAFE}
    if unsafe:
        classes.add(FixClass.UNSAFE)
    if repair:
        classes.add(FixClass.REPAIR)
    results = workspace.rewrite_whole_groups(Policy(frozenset(classes), sets_compiler=compiles), jobs)
    outcome = Outcome(workspace.root, results, other_errors=workspace.errors, sources=workspace.sources)
    deliver(workspace, outcome, as_diff=diff, piped=piped)
    finish(outcome, Summary(outcome, entry_limit(verbose)).of_fixing(), to_stderr=diff or piped is not None)
