"""The record of one save: each file's old and new bytes, in a zip whose suffix says how far the save has got.

A journal may have come with a download, so nothing in it is trusted.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source.roots import real
from torchlift.source.writing import JOURNALS, STATE_FOLDER, state_folder, write_atomically

JOURNAL_FORMAT = 1
_KEPT_RUNS = 10
_INDEX = "journal.json"
_NAME = re.compile(r"([1-9]\d{0,18})\.(saving|saved|undoing|undone)")
#: What is in these can make a tool run a program.
_NEVER_WRITTEN = frozenset({".git", ".hg", ".svn", STATE_FOLDER})


class State(Enum):
    SAVING = "saving"
    SAVED = "saved"
    UNDOING = "undoing"
    UNDONE = "undone"

    @property
    def is_pending(self) -> bool:
        return self in (State.SAVING, State.UNDOING)


@dataclass(frozen=True)
class Change:
    path: Path
    old: bytes
    new: bytes
    #: Files that share one of these only work if all of them change.
    groups: frozenset[str] = frozenset()

    def reversed(self) -> Change:
        return replace(self, old=self.new, new=self.old)


@dataclass(frozen=True)
class Record:
    command: str
    changes: Sequence[Change]


@dataclass(frozen=True)
class Journal:
    home: Path
    #: When the run saved, in nanoseconds. A run over several projects has this number in each.
    run: int

    @property
    def state(self) -> State | None:
        """None if it is not on disk."""
        return next((state for state in State if os.path.lexists(self._path(state))), None)

    @property
    def path(self) -> Path:
        return self._path(self.state or State.SAVED)

    def _path(self, state: State) -> Path:
        return self.home / STATE_FOLDER / JOURNALS / f"{self.run}.{state.value}"

    def write(self, record: Record, state: State) -> None:
        """Raises OSError."""
        names = [
            {"path": each.path.relative_to(self.home).as_posix(), "groups": sorted(each.groups)}
            for each in record.changes
        ]
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(_INDEX, json.dumps({"version": JOURNAL_FORMAT, "command": record.command, "files": names}))
            for number, change in enumerate(record.changes):
                archive.writestr(f"{number}.old", change.old)
                archive.writestr(f"{number}.new", change.new)
        folder = state_folder(self.home, JOURNALS)
        write_atomically(self._path(state), packed.getvalue(), 0o600)  # the files in it may be private
        with contextlib.suppress(OSError):  # not every system can flush a folder
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def mark(self, state: State) -> None:
        os.rename(self.path, self._path(state))

    def read(self) -> Record:
        """Raises FileError."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                index = json.loads(_member(archive, _INDEX))
                if index["version"] != JOURNAL_FORMAT:
                    raise FileError(self.path, f"this torchlift reads journals of version {JOURNAL_FORMAT}; upgrade it")
                changes = [
                    Change(
                        self._place(each["path"]),
                        _member(archive, f"{number}.old"),
                        _member(archive, f"{number}.new"),
                        frozenset(each["groups"]),
                    )
                    for number, each in enumerate(index["files"])
                ]
                return Record(str(index["command"]), changes)
        except OSError as error:
            raise FileError(self.path, f"this journal cannot be read: {error.strerror}") from None
        except (zipfile.BadZipFile, ValueError, LookupError, TypeError, EOFError, RuntimeError) as error:
            raise FileError(self.path, f"this journal is damaged ({error}); delete it") from None

    def _place(self, name: str) -> Path:
        if not is_inside(self.home / name, self.home):
            raise FileError(self.path, f"this journal names {name!r}, which is no file of the project; delete it")
        return self.home / name


def is_inside(path: Path, home: Path) -> bool:
    """Whether a stored name may be written: it leads into the project, through no link, and into no tool's folder."""
    if home not in path.parents or real(path) != path:
        return False
    return _NEVER_WRITTEN.isdisjoint(part.lower() for part in path.relative_to(home).parts)


def journals_in(home: Path) -> list[Journal]:
    """Oldest first."""
    folder = home / STATE_FOLDER / JOURNALS
    if not os.path.isdir(folder) or real(folder) != folder:
        return []
    with contextlib.suppress(PermissionError):  # another user's
        names = (_NAME.fullmatch(entry.name) for entry in os.scandir(folder) if entry.is_file(follow_symlinks=False))
        return [Journal(home, run) for run in sorted({int(name[1]) for name in names if name})]
    return []


def next_run(homes: Sequence[Path]) -> int:
    """Later than every earlier one, whatever the clock has done."""
    return max([time.time_ns(), *(journal.run + 1 for home in homes for journal in journals_in(home))])


def forget_oldest(home: Path) -> None:
    for journal in journals_in(home)[:-_KEPT_RUNS]:
        if journal.state in (State.SAVED, State.UNDONE):
            with contextlib.suppress(OSError):
                journal.path.unlink()


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    # Nothing that is written here is compressed, and so nothing that is read can be larger than the journal.
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.read(member)
