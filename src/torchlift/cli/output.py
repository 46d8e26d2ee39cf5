"""Printing, progress and saving, for all commands."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from torchlift.cli.inputs import Piped
from torchlift.errors import FileError
from torchlift.report.diff import project_diff
from torchlift.report.outcome import Outcome
from torchlift.report.text import Line, error_lines
from torchlift.rewrite.results import FileResult
from torchlift.source.writing import Writer, write_atomically
from torchlift.workspace import Workspace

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
    writer = Writer(workspace.root, [] if as_diff or piped else [file.path for file in outcome.changed])
    for file in list(outcome.changed):
        source = workspace.sources.file(file.path)
        try:
            if as_diff or piped:
                source.encode(file.text)  # fails as saving would
            else:
                writer.save(source, file.text)
        except FileError as error:
            unfixed = [replace(each, start=each.origin) for each in (*file.applied, *file.remaining)]
            outcome.files[file.path] = FileResult(file.path, file.original, file.original, [], unfixed, [error])
            outcome.functions = [each for each in outcome.functions if each.path != file.path]
    if as_diff:
        sys.stdout.buffer.write(project_diff(workspace.sources, outcome.changed))
    elif piped:  # whatever went wrong, an editor that replaces its buffer with this loses nothing
        fixed = (workspace.sources.file(each.path).encode(each.text) for each in outcome.changed)
        sys.stdout.buffer.write(next(fixed, piped.data))
    sys.stdout.flush()
    outcome.is_written, outcome.backup = not as_diff, writer.backup


def _report(outcome: Outcome, path: Path) -> str:
    from torchlift.report.html import html_report
    from torchlift.report.json_report import json_report

    return (html_report if path.suffix == ".html" else json_report)(outcome)


def finish(outcome: Outcome, lines: Iterable[Line], reports: Sequence[Path] = (), *, to_stderr: bool = False) -> None:
    for path in reports:
        try:
            write_atomically(path.resolve(), _report(outcome, path).encode(errors="replace"))
        except OSError as error:
            outcome.other_errors.append(FileError(path, f"the report cannot be saved: {error.strerror}"))
    show(lines, to_stderr=to_stderr)
    show(error_lines(outcome), to_stderr=True)
    click.get_current_context().exit(outcome.exit_code)
