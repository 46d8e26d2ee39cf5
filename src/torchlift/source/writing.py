"""Saves files so that nothing can be lost: atomically, over unchanged originals only, with a backup where needed."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source import git
from torchlift.source.files import SourceFile

BACKUP_FORMAT = 1


def state_folder(root: Path) -> Path:
    """The project's `.torchlift/`, which keeps itself out of git."""
    folder = root / ".torchlift"
    folder.mkdir(exist_ok=True)
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", b"*\n")
    return folder


def write_atomically(path: Path, data: bytes) -> None:
    with _staged(path, data) as temporary:
        os.replace(temporary, path)


class Writer:
    """Saves the files of one run."""

    def __init__(self, root: Path, paths: Iterable[Path] = ()) -> None:
        """Git is asked about all the `paths` at once. Any other file that is saved gets a backup."""
        self.root = root
        self._in_git = git.restored_contents(paths)
        #: Holds the originals that git could not restore, laid out as in the project.
        self.backup: Path | None = None
        self.backed_up: list[Path] = []

    def save(self, source: SourceFile, text: str) -> None:
        path, data = source.path, source.encode(text)
        try:
            if not os.access(path, os.W_OK) or not path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
                raise FileError(path, "read-only, so it was left as it is")
            _require_unchanged(source)
            if self._in_git.get(path) != source.data:
                self._back_up(source)
            with _staged(path, data) as temporary:
                _require_unchanged(source)
                os.replace(temporary, path)
        except OSError as error:
            raise FileError(path, f"cannot be saved, so it was left as it is: {error.strerror}") from None

    def set_aside(self, source: SourceFile, text: str) -> Path:
        """Keeps a version that could not be saved in its place. Raises FileError or OSError."""
        data = source.encode(text)
        copy = self._dated_folder("unsaved") / source.path.name
        write_atomically(copy, data)
        return copy

    def _dated_folder(self, kind: str) -> Path:
        folder = state_folder(self.root) / kind
        folder.mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=folder))

    def _back_up(self, source: SourceFile) -> None:
        if self.backup is None:
            run = self._dated_folder("backups")
            write_atomically(run / "backup.json", json.dumps({"version": BACKUP_FORMAT}).encode())
            self.backup = run / "files"
        copy = self.backup / source.path.relative_to(self.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(copy, source.data)
        shutil.copymode(source.path, copy)
        self.backed_up.append(source.path)


def _require_unchanged(source: SourceFile) -> None:
    if source.path.read_bytes() != source.data:
        raise FileError(source.path, "changed on disk while torchlift ran, so it was not overwritten; run again")


@contextlib.contextmanager
def _staged(path: Path, data: bytes) -> Iterator[Path]:
    """A complete, flushed copy beside the path, with the path's mode and owner."""
    temporary = path.with_name(f".torchlift-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if path.exists():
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
