"""Failures that are reported to the user in one line, never as a traceback."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


class UsageError(Exception):
    """A wrong call, configuration or environment: the run cannot start."""


class StreamError(Exception):
    """Standard input, output or error is closed or full: the run cannot go on."""


@dataclass(unsafe_hash=True)
class FileError(Exception):
    """One file could not be used; the run goes on with the others."""

    path: Path
    cause: str
    line: int | None = None
    #: Of a notebook. Where it is given, the line counts from its start.
    cell: int | None = None

    def __reduce__(self) -> tuple[type[FileError], tuple[Path, str, int | None, int | None]]:
        return FileError, (self.path, self.cause, self.line, self.cell)

    def __str__(self) -> str:
        place = f"{self.path}:cell {self.cell}" if self.cell else str(self.path)
        return f"{place}:{self.line}: {self.cause}" if self.line else f"{place}: {self.cause}"
