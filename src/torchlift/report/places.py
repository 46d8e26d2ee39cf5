"""Names a place in a file, or in a notebook's cell."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from torchlift.source.cells import is_notebook, locate


@dataclass(frozen=True)
class Place:
    path: Path
    #: In a notebook, counted from the start of the cell.
    line: int | None = None
    cell: int | None = None

    def __str__(self) -> str:
        text = f"{shown_path(self.path)}:cell {self.cell}" if self.cell else shown_path(self.path)
        return f"{text}:{self.line}" if self.line else text

    def as_json(self) -> dict[str, str | int | None]:
        return {"path": shown_path(self.path), "cell": self.cell, "line": self.line}


def place_in(path: Path, text: str, line: int | None) -> Place:
    """`text` is the version of the file that the line is counted in."""
    if not line or not is_notebook(path):
        return Place(path, line)
    cell, line = locate(text, line)
    return Place(path, line, cell)


def shown_path(path: Path) -> str:
    """Relative to the working folder, where that is no longer."""
    try:
        relative = os.path.relpath(path)
    except ValueError:
        return str(path)
    return Path(min(relative, str(path), key=len)).as_posix()
