"""Plain copies of files, laid out as in the project, which need no torchlift to be restored."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source.journal import is_inside
from torchlift.source.roots import real
from torchlift.source.writing import BACKUPS, STATE_FOLDER, state_folder, write_atomically

BACKUP_FORMAT = 1
_TIME = "%Y%m%d-%H%M%S"
#: Eight random characters end the name of a backup that has no journal. The run's number ends any other.
_WITHOUT_JOURNAL = re.compile(r"(\d{8}-\d{6})-\w{8}")


def backup_folder(home: Path, run: int) -> Path:
    return home / STATE_FOLDER / BACKUPS / f"{time.strftime(_TIME, time.localtime(run // 10**9))}-{run}"


def back_up(home: Path, run: int, originals: Mapping[Path, bytes]) -> Path:
    """Gives the folder that stands for the project. Raises OSError."""
    state_folder(home, BACKUPS)
    folder = backup_folder(home, run)
    folder.mkdir(0o700)
    write_atomically(folder / "backup.json", json.dumps({"version": BACKUP_FORMAT}).encode())
    _copy_into(folder / "files", home, originals)
    return folder / "files"


def set_aside(home: Path, versions: Mapping[Path, bytes]) -> Path:
    """Keeps versions that are not to be in their place. Gives the folder that stands for the project."""
    folder = Path(tempfile.mkdtemp(prefix=time.strftime(f"{_TIME}-"), dir=state_folder(home, "unsaved")))
    _copy_into(folder, home, versions)
    return folder


def _copy_into(folder: Path, home: Path, contents: Mapping[Path, bytes]) -> None:
    for path, data in contents.items():
        copy = folder / path.relative_to(home)
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(copy, data)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, copy)


@dataclass(frozen=True)
class BareBackup:
    """One that torchlift 0.1.0 made. It holds the originals that git could not restore, but not what replaced them."""

    home: Path
    folder: Path
    #: As a journal's.
    run: int

    def copies(self) -> dict[Path, Path]:
        """By the file that each is a copy of. Raises FileError."""
        try:
            version = json.loads((self.folder / "backup.json").read_bytes())["version"]
        except (OSError, ValueError, LookupError, TypeError):
            raise FileError(self.folder, "this backup has no readable backup.json") from None
        if version != BACKUP_FORMAT:
            raise FileError(self.folder, f"this torchlift reads backups of version {BACKUP_FORMAT}; upgrade it")
        top, found = self.folder / "files", {}
        for copy in sorted(Path(parent, name) for parent, _, names in os.walk(top) for name in names):
            path = self.home / copy.relative_to(top)
            if real(copy) != copy or not copy.is_file() or not is_inside(path, self.home):
                raise FileError(copy, "this is no copy of a file of the project; delete it")
            if not copy.name.startswith(".torchlift-"):
                found[path] = copy
        return found


def bare_backups_in(home: Path) -> Iterator[BareBackup]:
    for folder in (home / STATE_FOLDER / BACKUPS).glob("*"):
        if (name := _WITHOUT_JOURNAL.fullmatch(folder.name)) and real(folder) == folder:
            with contextlib.suppress(OSError, ValueError, OverflowError):
                second = int(time.mktime(time.strptime(name[1], _TIME)))
                within = (folder / "backup.json").stat().st_mtime_ns % 10**9
                yield BareBackup(home, folder, second * 10**9 + within)
