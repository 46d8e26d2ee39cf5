"""What `undo` did, and what became of a save that was cut short."""

from __future__ import annotations

import time
from collections.abc import Iterator

from torchlift.report.places import shown_path
from torchlift.report.text import Line, counted
from torchlift.source.undoing import Done


def _run_named(done: Done) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(done.journal.run // 10**9))
    return f"the `{done.command}` of {when}" if done.command else f"the run of {when}"


def finished_text(done: Done) -> str:
    written = counted(len(done.written), "file")
    if done.is_undoing:
        return f"{_run_named(done)} was interrupted while it was being reverted; finished that by restoring {written}"
    return (
        f"{_run_named(done)} was interrupted while saving; finished it by writing {written}, "
        "and `torchlift undo` reverts all of it"
    )


def undone_lines(done: Done, limit: int | None) -> Iterator[Line]:
    if done.written:
        yield Line(f"Restored {counted(len(done.written), 'file')} as before {_run_named(done)}", "bold")
    elif done.refused:
        yield Line(f"Restored no file of {_run_named(done)}.", "bold")
    else:
        yield Line(f"The files are already as before {_run_named(done)}.", "bold")
    shown = done.written[:limit]
    yield from (Line(f"  {shown_path(path)}") for path in shown)
    if len(shown) < len(done.written):
        yield Line(f"  ... and {len(done.written) - len(shown)} more; --verbose lists them all", "dim")
    if done.kept:
        yield Line(f"The versions that this replaced are in {shown_path(done.kept)}.")
    if not done.command:
        yield Line("That run's backup holds only what git could not restore; `git restore` brings back any other file.")
