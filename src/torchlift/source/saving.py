"""Saves the files of one run: all of them or none, and over unchanged originals only."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source import git
from torchlift.source.backups import back_up, backup_folder
from torchlift.source.journal import Change, Journal, Record, State, forget_oldest, next_run
from torchlift.source.writing import STATE_FOLDER, locked, staged, temporary_for

_CHANGED_MEANWHILE = "changed on disk while torchlift ran, so it was not overwritten; run again"


@dataclass
class Saved:
    paths: list[Path] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)
    #: The folders whose journals can undo it.
    homes: list[Path] = field(default_factory=list)
    #: Those with the originals that git could not restore.
    backups: list[Path] = field(default_factory=list)


def home_of(path: Path, homes: Sequence[Path]) -> Path:
    """A link can lead to a file that is in none of them."""
    return next((home for home in homes if path.is_relative_to(home)), path.parent)


def save(changes: Sequence[Change], homes: Sequence[Path], command: str) -> Saved:
    """A file that cannot be replaced is left out beforehand. The others of each project change all together."""
    by_home: dict[Path, list[Change]] = {}
    ready, errors = sort_out(changes, _CHANGED_MEANWHILE)
    for change in ready:
        by_home.setdefault(home_of(change.path, homes), []).append(change)
    saved, run = Saved(errors=errors), next_run(list(by_home))
    for home, own in by_home.items():
        try:
            with locked(home):
                _save_in(Journal(home, run), command, own, saved)
        except FileError as error:
            saved.errors.append(error)
        except OSError as error:
            cause = f"the originals cannot be backed up, so no file was changed: {error.strerror}"
            saved.errors.append(FileError(home / STATE_FOLDER, cause))
    return saved


def _save_in(journal: Journal, command: str, changes: Sequence[Change], saved: Saved) -> None:
    changes, errors = sort_out(changes, _CHANGED_MEANWHILE)  # the run that held the lock may have changed some
    saved.errors += errors
    if not changes:
        return
    in_git = git.restored_contents(each.path for each in changes)
    originals = {each.path: each.old for each in changes if in_git.get(each.path) != each.old}
    try:
        backups = [back_up(journal.home, journal.run, originals)] if originals else []
        journal.write(Record(command, changes), State.SAVING)
        replace_all(journal, changes)
        journal.mark(State.SAVED)
    except FileError as error:
        _take_back(journal, changes)
        raise FileError(error.path, f"{error.cause}; so no file was changed") from None
    except BaseException:
        _take_back(journal, changes)
        raise
    forget_oldest(journal.home)
    saved.paths += [each.path for each in changes]
    saved.homes.append(journal.home)
    saved.backups += backups


def _take_back(journal: Journal, changes: Sequence[Change]) -> None:
    """Leaves no trace of a save that failed."""
    if journal.state is not None:
        try:
            if made := [each.reversed() for each in changes if holds(each.path, each.new)]:
                journal.mark(State.UNDOING)
                replace_all(journal, made)
            journal.path.unlink()
        except (OSError, FileError) as error:
            cause = error.cause if isinstance(error, FileError) else error.strerror
            raise FileError(journal.home, f"a failed save is not yet taken back ({cause}); run again") from None
    shutil.rmtree(backup_folder(journal.home, journal.run), ignore_errors=True)


def sort_out(changes: Sequence[Change], if_edited: str) -> tuple[list[Change], list[FileError]]:
    """The changes that can be made, and why each of the others cannot."""
    causes = {each.path: cause for each in changes if (cause := _hindrance(each, if_edited))}
    blocked = [each for each in changes if each.path in causes]
    while blocked:
        first = blocked.pop()
        for other in changes if first.groups else ():
            if other.path not in causes and other.groups & first.groups:
                causes[other.path] = f"left as it is, since it has to change together with {first.path.name}"
                blocked.append(other)
    return [each for each in changes if each.path not in causes], [FileError(*each) for each in causes.items()]


def _hindrance(change: Change, if_edited: str) -> str | None:
    path = change.path
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode) or path.read_bytes() != change.old:
            return if_edited
    except (FileNotFoundError, NotADirectoryError):
        return "deleted or moved meanwhile, so it was not written"
    except OSError as error:
        return f"cannot be read, so it was left as it is: {error.strerror}"
    if not os.access(path, os.W_OK) or not mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        return "read-only, so it was left as it is"
    if not os.access(path.parent, os.W_OK):
        return "its folder is read-only, so it was left as it is"
    return None


def holds(path: Path, data: bytes) -> bool:
    try:
        return path.is_file() and path.read_bytes() == data
    except OSError:
        return False


def replace_all(journal: Journal, changes: Sequence[Change]) -> None:
    """All are written before any takes its file's place, so that a full disk changes none. Raises FileError."""
    path = journal.home
    try:
        with contextlib.ExitStack() as stack:
            copies = []
            for number, change in enumerate(changes):
                path = change.path
                temporary = temporary_for(path, f"{journal.run}-{number}")
                copies.append(stack.enter_context(staged(path, change.new, temporary)))
            for change, copy in zip(changes, copies, strict=True):
                path = change.path
                if not holds(path, change.old):
                    raise FileError(path, "changed on disk while it was being saved")
                os.replace(copy, path)
    except OSError as error:
        raise FileError(path, f"cannot be saved: {error.strerror}") from None


def clear_litter(journal: Journal, changes: Sequence[Change]) -> None:
    """The copies that `replace_all` had written when it was killed."""
    for folder in {each.path.parent for each in changes}:
        for copy in folder.glob(temporary_for(folder, f"{journal.run}-*").name):
            copy.unlink()
