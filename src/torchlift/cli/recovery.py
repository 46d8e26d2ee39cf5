"""Before a command reads the project, it finishes any save that a kill cut short."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torchlift.cli.streams import note
from torchlift.errors import FileError
from torchlift.report.history import finished_text
from torchlift.report.places import shown_path
from torchlift.source.undoing import Done, History, finish


def settle_interrupted(
    folders: Sequence[Path], homes: Sequence[Path], errors: list[FileError], *, may_write: bool
) -> None:
    history = History(folders, homes)
    if may_write:
        finish_pending(history, errors)
        return
    for journal in history.pending():
        where = shown_path(journal.home)
        note(f"a save in {where} was interrupted, so some files are old and some new; `torchlift check` finishes it")


def finish_pending(history: History, errors: list[FileError]) -> list[Done]:
    finished = []
    for journal in history.pending():
        try:
            done = finish(journal)
        except FileError as error:
            errors.append(error)
        except OSError as error:
            errors.append(FileError(journal.path, f"this interrupted save cannot be finished: {error.strerror}"))
        else:
            if done is not None:
                note(finished_text(done))
                errors += done.refused
                finished.append(done)
    return finished
