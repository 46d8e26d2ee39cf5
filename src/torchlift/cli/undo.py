from __future__ import annotations

import os
from pathlib import Path

import click

from torchlift.cli import options
from torchlift.cli.output import show
from torchlift.cli.recovery import finish_pending
from torchlift.errors import FileError, UsageError
from torchlift.report.history import undone_lines
from torchlift.report.places import shown_path
from torchlift.report.text import Line
from torchlift.source import undoing
from torchlift.source.discovery import why_unreachable
from torchlift.source.listing import Listing
from torchlift.source.roots import find_homes
from torchlift.source.writing import homes_with_history

_SCREENFUL_FILES = 15


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option("--force", is_flag=True, help="Also restore files that were edited since; the edits are set aside.")
@options.verbose
def undo(paths: tuple[Path, ...], force: bool, verbose: bool) -> None:
    """Restore what the last fix, migrate or review changed.

    PATHS only say which project is meant: the whole run is undone. A file that was edited since is left as it is.
    Run it again to go back another run.
    """
    for path in paths:
        try:
            os.stat(path)
        except OSError as error:
            raise UsageError(f"{path}: {why_unreachable(error)}") from None
    homes = find_homes(paths or [Path()])
    files = [file for home in homes for file in Listing(home).sources(home, [])]
    history = undoing.History(homes, homes_with_history(homes, files))
    errors: list[FileError] = []
    finished = finish_pending(history, errors)
    # An undo that was cut short is what this call asks for again.
    if not history.pending() and not any(each.is_undoing for each in finished):
        runs = history.latest()
        if not runs:
            places = " or ".join(map(str, homes))
            raise UsageError(f"nothing to undo: no `fix`, `migrate` or `review` has left a change in {places}")
        errors.clear()  # the undo meets the same files
        for run in runs:
            done = undoing.undo(run, force=force)
            show(undone_lines(done, None if verbose else _SCREENFUL_FILES))
            errors += done.refused
    show((Line(f"error: {shown_path(each.path)}: {each.cause}", "red") for each in errors), to_stderr=True)
    click.get_current_context().exit(2 if errors else 0)
