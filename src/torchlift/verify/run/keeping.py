"""Keeps what runs have shown on disk, for as long as nothing changes that they rest on.

It lies in the user's own cache folder and not in the project, where one that came with a download could forge verdicts.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import platform
import re
import shutil
import time
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

import torchlift
from torchlift.source.stamps import Stamp, stamp_of
from torchlift.verify.run.memory import Lines, Question

KEPT_FORMAT = 1
_KEPT_SECONDS = 30 * 24 * 3600
#: Code that reads more files than this is working through a data set, and is not worth following.
_MOST_FILES = 500
#: Variables of the environment that bear on any run.
_SETTINGS = re.compile(
    r"(PY)?TORCH(?!LIFT)|PYTHON(?!HASHSEED)|CUDA|NVIDIA|HIP|ROCM|ZE_|TRITON|(DY)?LD_|MKL|ONEDNN|DNNL|ATEN|(PATH|CC|CXX)$"
)


@dataclass(frozen=True)
class _Entry:
    answer: Any
    lines: tuple[Lines, ...]
    stamps: dict[str, Stamp]


class Keeper:
    """For one project or interpreter, and one run. A folder that cannot be used only costs time."""

    def __init__(self, root: Path, settings: object, data_files: Collection[str]) -> None:
        """`settings` has a `repr` that tells all about the run. `data_files` are names that code may look for."""
        self._projects = _cache_folder() / f"verdicts-{KEPT_FORMAT}"
        self._folder = self._projects / _digest(str(root))[:16]
        general = sorted(item for item in os.environ.items() if _SETTINGS.match(item[0]))
        self._basis = _digest((_own_code(), platform.node(), general, settings))
        self._nameable = {**dict.fromkeys(data_files, ""), **os.environ}
        self._started = time.time_ns()
        self._stamps: dict[str, Stamp] = {}
        #: The files behind the answers that were taken over. Later answers may build on these.
        self.inherited: set[str] = set()

    def get(self, question: Question, machine: object) -> Any:
        """None where nothing is kept that still holds."""
        path = self._path(question, machine)
        try:
            entry: _Entry = pickle.loads(zlib.decompress(path.read_bytes()))
            os.utime(path)
        except (OSError, zlib.error):  # its checksum shows an entry that was cut short
            return None
        if any(self._stamp(file) != stamp for file, stamp in entry.stamps.items()):
            return None
        self.inherited.update(entry.stamps)
        return question.moved_here(entry.answer, entry.lines)

    def add(self, question: Question, machine: object, answer: Any, files_read: frozenset[str]) -> None:
        files = files_read | self.inherited
        if len(files) > _MOST_FILES:
            return
        stamps = {file: self._stamp(file) for file in files}
        if any(self._started < changed <= time.time_ns() for changed, _ in stamps.values()):
            return  # the run may have read it before that change
        with contextlib.suppress(OSError):
            self._projects.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            data = zlib.compress(pickle.dumps(_Entry(answer, question.lines, stamps)), 1)
            self._path(question, machine).write_bytes(data)

    def forget_unused(self) -> None:
        oldest = time.time() - _KEPT_SECONDS
        with contextlib.suppress(OSError):
            os.utime(self._folder)
            for entry in (each for each in self._folder.iterdir() if each.stat().st_mtime < oldest):
                entry.unlink()
            for project in (each for each in self._projects.iterdir() if each.stat().st_mtime < oldest):
                shutil.rmtree(project)

    def _path(self, question: Question, machine: object) -> Path:
        words = set(re.findall(r"[\w.-]{2,}", question.code))
        named = sorted((name, self._nameable[name]) for name in words & self._nameable.keys())
        return self._folder / _digest((self._basis, machine, named, question.digest))

    def _stamp(self, file: str) -> Stamp:
        if file not in self._stamps:
            self._stamps[file] = stamp_of(file)
        return self._stamps[file]


def _cache_folder() -> Path:
    return Path(os.environ.get("TORCHLIFT_CACHE_DIR") or platformdirs.user_cache_dir("torchlift"))


@cache
def _own_code() -> str:
    """So that no version number has to be trusted."""
    return _digest([(path, stamp_of(str(path))) for path in sorted(Path(torchlift.__file__).parent.rglob("*.py"))])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()
