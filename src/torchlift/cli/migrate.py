from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from torchlift.cli import options
from torchlift.cli.inputs import open_paths
from torchlift.cli.output import deliver, entry_limit, finish, progress_bar, show
from torchlift.report.diff import changed_parts, text_diff
from torchlift.report.outcome import Outcome
from torchlift.report.places import place_in
from torchlift.report.text import Line
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.results import Diagnostic
from torchlift.source.lines import split_lines


@click.command()
@options.selection
@options.writing
@options.compiling("Make it fast under torch.compile: list what hinders that, and with --run, time the step.")
@options.running
def migrate(
    paths: tuple[Path, ...],
    select: list[str],
    ignore: list[str],
    from_torch: str | None,
    target_torch: str | None,
    repair: bool,
    diff: bool,
    verbose: bool,
    reports: tuple[Path, ...],
    **running: Any,
) -> None:
    """Rewrite, run old against new, and keep what holds.

    This runs your code, in a scratch folder. A fix that changes a result is rolled back, and an unsafe one is kept
    only once a run has confirmed it. With --run, your program is run too: what stops it is mended, and its losses
    are compared with the original's. With --compile as well, its step is compiled and timed, and only what pays
    is kept.
    """
    from torchlift.migrate import migrator
    from torchlift.report.verdict_summary import VerdictSummary
    from torchlift.verify import Options, Verifier

    workspace = open_paths(paths, select, ignore, from_torch, target_torch, may_write=not diff)
    if running["compiles"]:  # whatever is selected, since only these rules can compile the step
        wanted = select_rules(["compile"], [*workspace.config.ignore, *ignore])
        workspace.rules += [each for each in wanted if each not in workspace.rules]
    is_interactive = not repair and not diff and sys.stdin.isatty() and sys.stderr.isatty()
    settings = Options(**running, compiles_original=options.wants_page(reports))
    with Verifier(workspace.root, settings) as verifier, progress_bar() as progress:
        verifier.check_request()
        if settings.python:
            workspace.aim_at(target_torch, verifier.machine.torch)
        migration = migrator.migrate(
            workspace, verifier, repair=repair, ask=_ask if is_interactive else None, progress=progress
        )
        has_run = migration.functions or migration.program or (migration.survey and migration.survey.compiled)
        environment = verifier.environment if has_run else None
    outcome = Outcome(
        workspace.root,
        migration.files,
        migration.functions,
        migration.held_back,
        workspace.errors,
        remarks=verifier.remarks,
        environment=environment,
        sources=workspace.sources,
        program=migration.program,
        dating=migration.dating,
        speed=migration.speed,
        survey=migration.survey,
    )
    deliver(workspace, outcome, as_diff=diff)
    finish(outcome, VerdictSummary(outcome, entry_limit(verbose)).of_migration(), reports, to_stderr=diff)


def _ask(repair: Diagnostic, before: str, after: str) -> bool:
    styles = {"+": "green", "-": "red", "@": "cyan"}
    try:
        parts = changed_parts(repair.path, before, after)
    except ValueError:  # the notebook could not be saved with it
        return False
    diff = [line.rstrip("\r\n") for _, old, new in parts for line in split_lines(text_diff("", old, new))[2:]]
    heading = Line(f"{place_in(repair.path, before, repair.start[0])} {repair.rule}: {repair.message}", "bold")
    show([Line(), heading, *(Line(line, styles.get(line[:1], "")) for line in diff)], to_stderr=True)
    try:
        return click.confirm(f"This changes results: {Line(repair.note).text}. Repair it?", default=False, err=True)
    except click.Abort:
        raise KeyboardInterrupt from None
