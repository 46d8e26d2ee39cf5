"""Writes a file whole or not at all, and keeps the project's `.torchlift/`."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

STATE_FOLDER = ".torchlift"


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
