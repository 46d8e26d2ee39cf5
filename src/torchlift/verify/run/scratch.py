"""The folder in which the user's code runs: a copy of the project's small data files, and nothing else."""

from __future__ import annotations

import contextlib
import os
import shutil
from itertools import islice
from pathlib import Path

from torchlift.source.discovery import walk

_SUFFIXES = (
    ".yml",
    ".yaml",
    ".json",
    ".toml",
    ".ini",
    ".cfg",
    ".txt",
    ".csv",
    ".npy",
    ".names",
    ".cpp",
    ".h",
    ".cu",
    ".so",
)
_MAX_FILE_BYTES = 2**20
_MAX_FILES = 300


def data_files(root: Path) -> list[Path]:
    """Code often reads a configuration beside it. Sources are not among them: the worker is given those as text."""
    return list(islice(walk(root, root, suffixes=_SUFFIXES), _MAX_FILES))


def surroundings(folder: str, files: list[Path], root: Path) -> str:
    """Equal for two folders where any relative path finds the same: they stand side by side, and hold no data."""
    path = root / folder
    if path == root or any(path in each.parents for each in files):
        return f"in {folder}"
    return f"below {path.parent.relative_to(root)}"


def copy_files(paths: list[Path], root: Path, copy: Path) -> None:
    copy.mkdir(parents=True)
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES:
                target = copy / path.relative_to(root)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)


def remove(scratch: Path) -> None:
    """An overlay and the user's code both leave folders that may not be entered or changed. No link is followed."""
    for folder, names, _ in os.walk(scratch):
        for path in (Path(folder, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(scratch, ignore_errors=True)
