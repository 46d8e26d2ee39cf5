"""Notes the files and folders that the project's code reads, since a kept verdict rests on them too."""

from __future__ import annotations

import importlib.util
import os
import site
import sys
from typing import Any

from ..protocol.jobs import Folders

#: The audit events that read, and which of their arguments is the path.
EVENTS = {"open": 0, "os.listdir": 0, "os.scandir": 0, "import": 1, "ctypes.dlopen": 0}
_SYSTEM = (os.path.dirname(os.__file__) + os.sep, "/proc/", "/sys/", "/dev/")
#: Installing anything changes these folders themselves, so their files need no note.
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")

files_read: set[str] = set()


def note(path: Any, folders: Folders) -> None:
    """A file in a copy of the project is noted as its original."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return
    path = os.path.abspath(os.fsdecode(path))
    if path.startswith(folders.scratch + os.sep):
        _, is_copy, rest = (path + os.sep).partition(folders.project[len(folders.scratch) :] + os.sep)
        if is_copy and not path.endswith(".py"):  # a job is given its sources as text
            files_read.add(os.path.normpath(os.path.join(folders.original, rest)))
    elif not path.startswith(_SYSTEM) and not any(each in path for each in _INSTALLED):
        is_cached = os.path.basename(os.path.dirname(path)) == "__pycache__" and path.endswith(".pyc")
        files_read.add(importlib.util.source_from_cache(path) if is_cached else path)


def note_interpreter() -> None:
    files_read.update([sys.executable, site.getusersitepackages(), *filter(None, sys.path)])
