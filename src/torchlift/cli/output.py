"""Printing, progress and saving, for all commands."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchlift.cli.inputs import Piped
from torchlift.cli.streams import note
from torchlift.errors import FileError
from torchlift.report.outcome import Outcome
from torchlift.report.text import Line, error_lines
from torchlift.source.roots import find_homes, real
from torchlift.source.writing import write_atomically
from torchlift.workspace import Workspace

if TYPE_CHECKING:
    from torchlift.source.journal import Change

_SCREENFUL_ENTRIES = 4


def show(lines: Iterable[Line], *, to_stderr: bool = False) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    if not stream.isatty():
        stream.writelines(f"{line.text}\n" for line in lines)
        stream.flush()
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, highlight=False)
    for line in lines:
        console.print(Text(line.text, style=line.style), soft_wrap=True)


def entry_limit(verbose: bool) -> int | None:
    return None if verbose else _SCREENFUL_ENTRIES


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """On a terminal only. It shows nothing between two stages, so that a prompt can be put there."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task("")

    def update(stage: str, done: int, total: int) -> None:
        bar.update(task, description=stage, completed=done, total=total)
        if done < total:
            bar.start()
        else:
            bar.stop()

    try:
        yield update
    finally:
        bar.stop()


def deliver(workspace: Workspace, outcome: Outcome, *, as_diff: bool, piped: Piped | None = None) -> None:
    """Prints the diff or the piped file, or saves the files. A file that cannot be saved counts as unchanged."""
    from torchlift.source.journal import Change  # `check` does without these
    from torchlift.source.saving import save

    changes = []
    for file in list(outcome.changed):
        source = workspace.sources.file(file.path)
        groups = frozenset(fix.group for fix in file.applied if fix.group)
        try:
            changes.append(Change(file.path, source.data, source.encode(file.text), groups))
        except FileError as error:
            outcome.leave_unchanged(file.path, [error])
    if as_diff:
        _print_diff(changes, workspace.root)
    elif piped:  # whatever went wrong, an editor that replaces its buffer with this loses nothing
        sys.stdout.buffer.write(changes[0].new if changes else piped.data)
    elif changes:
        command = click.get_current_context().command.name
        outcome.take_saved(save(changes, find_homes(workspace.paths), str(command)))
    sys.stdout.flush()
    outcome.is_written = not as_diff


def _print_diff(changes: Sequence[Change], root: Path) -> None:
    from torchlift.report.diff import project_patch

    if not changes:
        return
    patch = project_patch(changes, root)
    sys.stdout.buffer.write(patch.data)
    if patch.apply_in:
        note(f"this diff reaches outside the working folder, so run `git apply` in {patch.apply_in}")


def _report(outcome: Outcome, path: Path) -> str:
    from torchlift.report.html import html_report
    from torchlift.report.json_report import json_report

    return (html_report if path.suffix == ".html" else json_report)(outcome)


def finish(outcome: Outcome, lines: Iterable[Line], reports: Sequence[Path] = (), *, to_stderr: bool = False) -> None:
    for path in reports:
        try:
            write_atomically(real(path), _report(outcome, path).encode(errors="replace"))
        except OSError as error:
            outcome.other_errors.append(FileError(path, f"the report cannot be saved: {error.strerror}"))
    show(lines, to_stderr=to_stderr)
    show(error_lines(outcome), to_stderr=True)
    click.get_current_context().exit(outcome.exit_code)
