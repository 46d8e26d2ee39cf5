"""Writes a file whole or not at all, and keeps the project's `.torchlift/`."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from torchlift.source.roots import upwards

STATE_FOLDER = ".torchlift"
JOURNALS = "journal"
BACKUPS = "backups"


def state_folder(root: Path, part: str = "") -> Path:
    """The project's `.torchlift/`, which keeps itself out of git, or a folder in it. Raises OSError."""
    folder = root / STATE_FOLDER
    for each in (folder, folder / part):
        if os.path.islink(each):
            raise OSError(errno.ELOOP, "it is a link, which could lead out of the project", str(each))
        each.mkdir(exist_ok=True)
    if not os.path.lexists(folder / ".gitignore"):
        write_atomically(folder / ".gitignore", b"*\n")
    return folder / part


def homes_with_history(folders: Sequence[Path], files: Iterable[Path]) -> list[Path]:
    """Where earlier runs have left journals or backups: at or above these folders, or between them and their files."""
    places = {above for folder in folders for above in upwards(folder)}
    for parent in {file.parent for file in files}:
        while parent not in places and any(parent.is_relative_to(folder) for folder in folders):
            places.add(parent)
            parent = parent.parent
    with_state = (place for place in places if os.path.isdir(os.path.join(place, STATE_FOLDER)))
    return sorted(
        place for place in with_state if any(os.path.isdir(place / STATE_FOLDER / each) for each in (JOURNALS, BACKUPS))
    )


@contextlib.contextmanager
def locked(root: Path) -> Iterator[None]:
    """Waits until no other run saves in this project. The system frees the lock of a run that was killed."""
    descriptor = os.open(state_folder(root) / "lock", os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
        else:
            import fcntl

            with contextlib.suppress(OSError):  # many a cluster's file system has no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    with staged(path, data, temporary_for(path, os.urandom(6).hex()), mode) as temporary:
        os.replace(temporary, path)


def temporary_for(path: Path, label: str) -> Path:
    return path.with_name(f".torchlift-{label}.tmp")


@contextlib.contextmanager
def staged(path: Path, data: bytes, temporary: Path, mode: int = 0o666) -> Iterator[Path]:
    """A complete, flushed copy to take the path's place, with its mode and owner. `mode` is for a new file."""
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                with contextlib.suppress(OSError, AttributeError):
                    os.chown(temporary, status.st_uid, status.st_gid)
                shutil.copymode(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)
