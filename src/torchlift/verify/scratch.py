"""The folder in which the user's code runs: a copy of the project's small data files, and nothing else."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Mapping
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


def mirror(root: Path, copy: Path, texts: Mapping[Path, bytes]) -> None:
    """A copy for the user's own command. Large files, and large folders without code, are linked instead."""
    pending = [root]
    while pending:
        folder = pending.pop()
        target = copy / folder.relative_to(root)
        try:
            entries = [path for path in folder.iterdir() if path.name not in (".git", ".torchlift", "__pycache__")]
        except OSError:
            continue
        is_data = len(entries) > _MAX_FILES and not any(path.suffix == ".py" for path in entries)
        if folder != root and (is_data or (folder / "pyvenv.cfg").exists()):
            target.symlink_to(folder, target_is_directory=True)
            continue
        target.mkdir(parents=True)
        for path in entries:
            with contextlib.suppress(OSError):
                if path in texts:
                    (target / path.name).write_bytes(texts[path])
                    shutil.copymode(path, target / path.name)
                elif path.is_dir() and not path.is_symlink():
                    pending.append(path)
                elif path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES:
                    shutil.copy(path, target / path.name)
                else:
                    (target / path.name).symlink_to(path.resolve())
