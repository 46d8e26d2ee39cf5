"""Failures that are reported to the user in one line, never as a traceback."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


class UsageError(Exception):
    """A wrong call, configuration or environment: the run cannot start."""


@dataclass(unsafe_hash=True)
class FileError(Exception):
    """One file could not be used; the run goes on with the others."""

    path: Path
    cause: str
    line: int | None = None

    def __reduce__(self) -> tuple[type[FileError], tuple[Path, str, int | None]]:
        return FileError, (self.path, self.cause, self.line)

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line else ''}: {self.cause}"
