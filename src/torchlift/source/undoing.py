"""Goes by the journals: finishes what a kill cut short, and brings back what a run replaced."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source.backups import BareBackup, bare_backups_in, set_aside
from torchlift.source.journal import Change, Journal, Record, State, journals_in
from torchlift.source.saving import clear_litter, holds, replace_all, sort_out
from torchlift.source.writing import locked, write_atomically

#: A file was replaced right after its backup was written. One that is younger by more than this has been edited.
_SAVING_SECONDS = 1


@dataclass
class Done:
    """What became of one journal."""

    journal: Journal
    #: Empty for a backup that has no journal.
    command: str
    is_undoing: bool
    written: list[Path] = field(default_factory=list)
    refused: list[FileError] = field(default_factory=list)
    #: Holds the versions that were overwritten though they may have been edited.
    kept: Path | None = None


class History:
    """Of the runs that these homes record, those that changed files in the folders."""

    def __init__(self, folders: Sequence[Path], homes: Sequence[Path]) -> None:
        self._folders, self._homes = folders, homes

    def pending(self) -> list[Journal]:
        """Those that are being saved or undone, or were when their run was killed."""
        journals = (journal for home in self._homes for journal in journals_in(home))
        return [each for each in journals if (state := each.state) and state.is_pending and self._concerns(each)]

    def latest(self) -> list[Journal | BareBackup]:
        """The last run that is not undone, in each project that it changed."""
        runs = sorted((run for home in self._homes for run in _not_undone(home)), key=lambda each: -each.run)
        last = next(filter(self._concerns, runs), None)
        return [each for each in runs if last and each.run == last.run and self._concerns(each)]

    def _covers(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self._folders)

    def _concerns(self, run: Journal | BareBackup) -> bool:
        if self._covers(run.home):
            return True
        try:
            paths = [each.path for each in run.read().changes] if isinstance(run, Journal) else list(run.copies())
        except FileError:
            return False
        return any(map(self._covers, paths))


def _not_undone(home: Path) -> Iterator[Journal | BareBackup]:
    journals = journals_in(home)
    yield from (each for each in journals if each.state is State.SAVED)
    yield from (each for each in bare_backups_in(home) if Journal(home, each.run) not in journals)


def finish(journal: Journal) -> Done | None:
    """None if its run was still alive, and has finished it. Raises FileError and OSError."""
    with locked(journal.home):
        state = journal.state
        if state is None or not state.is_pending:
            return None
        record = journal.read()
        done = Done(journal, record.command, is_undoing=state is State.UNDOING)
        clear_litter(journal, record.changes)
        changes = [each.reversed() if done.is_undoing else each for each in record.changes]
        _carry_out(done, changes, "edited since, so it was left as it is")
        return done


def undo(run: Journal | BareBackup, *, force: bool) -> Done:
    """With `force`, edited files are restored too. Raises FileError and OSError."""
    journal = Journal(run.home, run.run)
    with locked(journal.home):
        if isinstance(run, BareBackup) and journal.state is None:
            journal.write(Record("", [_guessed(*each) for each in run.copies().items()]), State.SAVED)
        record = journal.read()
        done = Done(journal, record.command, is_undoing=True)
        changes = [each.reversed() for each in record.changes]
        if force:
            for gone in (each for each in changes if not os.path.lexists(each.path)):
                gone.path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(gone.path, gone.new)
                done.written.append(gone.path)
            changes = [replace(each, old=each.path.read_bytes()) if each.path.is_file() else each for each in changes]
        # Without a journal of the run itself, only the files' times spoke against an edit.
        doubtful = {
            now.path: now.old
            for now, then in zip(changes, record.changes, strict=True)
            if now.old != now.new and (now.old != then.new or not record.command)
        }
        done.kept = set_aside(journal.home, doubtful) if doubtful else None
        journal.mark(State.UNDOING)
        _carry_out(done, changes, "edited since that run, so it was left as it is; `undo --force` restores it")
        return done


def _carry_out(done: Done, changes: Sequence[Change], if_edited: str) -> None:
    ready, done.refused = sort_out([each for each in changes if not holds(each.path, each.new)], if_edited)
    replace_all(done.journal, ready)
    done.written += [each.path for each in ready]
    done.journal.mark(State.UNDONE if done.is_undoing and not done.refused else State.SAVED)


def _guessed(path: Path, copy: Path) -> Change:
    """A file that seems edited gets no new version, so that it counts as edited."""
    original = copy.read_bytes()
    is_untouched = path.is_file() and path.stat().st_mtime <= copy.stat().st_mtime + _SAVING_SECONDS
    return Change(path, original, path.read_bytes() if is_untouched else original)
