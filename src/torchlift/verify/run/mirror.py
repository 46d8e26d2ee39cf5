"""The copy of the project in which the user's own command runs."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import sys
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

_NEVER_COPIED = (".git", ".torchlift", "__pycache__")
#: The files of a folder with more entries than this are a data set's, and are the last to be copied.
_CROWDED = 300
_FICLONE = 0x40049409


@dataclass(frozen=True)
class Allowance:
    """How much is copied. Clones, which share their blocks with the original, are free."""

    size: int
    entries: int


#: Where the rest can be linked, and where it has to be left out.
WITH_LINKS = Allowance(16 * 2**20, 5_000)
WITHOUT_LINKS = Allowance(4 * 2**30, 500_000)


@dataclass(frozen=True, order=True)
class _File:
    is_in_crowd: bool
    size: int
    path: Path


class Mirror:
    """`may_link` says that the system keeps the real files from changing, so that the copy can lead to them."""

    def __init__(self, root: Path, copy: Path, sources: Collection[Path], *, may_link: bool) -> None:
        self.root, self.copy, self.may_link = root, copy, may_link
        self.allowance = WITH_LINKS if may_link else WITHOUT_LINKS
        self.sources = set(sources)
        #: The files and folders that were neither copied nor linked.
        self.left_out: list[Path] = []

    def counterpart(self, path: Path) -> Path:
        return self.copy / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    def make(self, texts: Mapping[Path, bytes]) -> None:
        """`texts` take the place of those files."""
        files = self._make_folders()
        files += [_File(False, 0, path) for path in texts if not path.exists()]  # the other version has lost them
        room = min(self.allowance.size, shutil.disk_usage(self.copy).free // 2)
        for file in sorted(files):
            target = self.counterpart(file.path)
            try:
                if file.path in texts:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(texts[file.path])
                    if file.path.exists():
                        shutil.copymode(file.path, target)
                elif _cloned(file.path, target):
                    shutil.copystat(file.path, target)
                elif file.size <= room or file.path in self.sources:
                    shutil.copy2(file.path, target)
                    room -= file.size
                else:
                    self._link(file.path)
            except OSError:
                target.unlink(missing_ok=True)
                self._link(file.path)

    def _make_folders(self) -> list[_File]:
        """From the top down, so that it is the deep folders of a data set that get linked whole."""
        holds_code = {self.root, *(folder for path in self.sources for folder in path.parents)}
        made = {self.copy: self.copy}  # the project may hold the temporary folder
        files: list[_File] = []
        pending, entries_left = deque([self.root]), self.allowance.entries
        while pending:
            folder = pending.popleft()
            real, target = Path(os.path.realpath(folder)), self.counterpart(folder)
            if real in made or (real != folder and real.is_relative_to(self.root)):  # a link, perhaps in a loop
                try:
                    target.symlink_to(made.get(real) or self.counterpart(real), target_is_directory=True)
                except OSError:  # on Windows it takes a privilege
                    self.left_out.append(folder)
                continue
            entries = _entries(folder)
            is_environment = any(each.name == "pyvenv.cfg" for each in entries)
            if folder not in holds_code and (is_environment or len(entries) > entries_left):
                self._link(folder)
                continue
            target.mkdir(parents=True)
            made[real] = target
            entries_left -= len(entries)
            for entry in entries:
                with contextlib.suppress(OSError):
                    if entry.is_dir():
                        pending.append(Path(entry))
                    elif entry.is_file():
                        files.append(_File(len(entries) > _CROWDED, entry.stat().st_size, Path(entry)))
                    elif entry.is_symlink() and os.path.realpath(entry) == os.devnull:
                        (target / entry.name).symlink_to(os.devnull)
        return files

    def _link(self, path: Path) -> None:
        if self.may_link:
            self.counterpart(path).symlink_to(os.path.realpath(path), target_is_directory=os.path.isdir(path))
        else:
            self.left_out.append(path)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted((each for each in os.scandir(folder) if each.name not in _NEVER_COPIED), key=os.fspath)
    except OSError:
        return []


def _cloned(source: Path, target: Path) -> bool:
    """Makes a copy-on-write copy where the file system can, as Btrfs, XFS and APFS do."""
    if sys.platform == "darwin":
        return bool(ctypes.CDLL(None).clonefile(bytes(source), bytes(target), 0) == 0)
    if sys.platform == "linux":
        import fcntl

        with source.open("rb") as original, target.open("xb") as clone, contextlib.suppress(OSError):
            fcntl.ioctl(clone, _FICLONE, original.fileno())
            return True
        target.unlink()
    return False
