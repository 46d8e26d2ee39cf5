"""The folder in which the user's code runs: a copy of the project's small data files, and nothing else."""

from __future__ import annotations

import contextlib
import os
import shutil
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


def copy_data_files(root: Path, copy: Path) -> None:
    """Code often reads a configuration beside it. Sources are not copied: the worker is given them as text."""
    copy.mkdir(parents=True)
    for _, path in zip(range(_MAX_FILES), walk(root, root, suffixes=_SUFFIXES), strict=False):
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
