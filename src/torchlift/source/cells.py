"""A notebook's code cells as one Python text, in which a marker line opens each cell.

The marker is a statement, not a comment, so that no rule takes the statements of two cells for neighbours.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from torchlift.source import magics
from torchlift.source.lines import Lines

NOTEBOOK_SUFFIX = ".ipynb"

_MARKER = re.compile(r'^(?:if )?"<torchlift cell (\d+)>":?\n', re.MULTILINE)
_INDENTED = re.compile(r"(?:[ \t]*\r?\n)*[ \t]+[^\s#]")


def is_notebook(path: Path) -> bool:
    return path.suffix == NOTEBOOK_SUFFIX


def join_cells(sources: Mapping[int, str]) -> str:
    """The sources are by cell number."""
    parts = []
    for number, source in sources.items():
        marker, text = f'"<torchlift cell {number}>"', magics.mask(f"{source}\n")
        # IPython accepts a cell that is indented as a whole.
        parts.append(f"if {marker}:\n{text}" if _INDENTED.match(text) else f"{marker}\n{text}")
    return "".join(parts)


def split_cells(text: str) -> dict[int, str]:
    """Undoes `join_cells`. Raises ValueError where the text no longer stands for cells."""
    before, *parts = _MARKER.split(text)
    if before:
        raise ValueError("a fix would put code before the first cell")
    cells = zip(parts[::2], parts[1::2], strict=True)
    return {int(number): magics.unmask(body).removesuffix("\n") for number, body in cells}


def locate(text: str, line: int) -> tuple[int | None, int]:
    """The cell that holds this line of the joined text, and the line's number in that cell."""
    lines = Lines(text)
    place: tuple[int | None, int] = None, line
    for marker in _MARKER.finditer(text):
        opening = lines.line(marker.start())
        if opening >= line and place[0] is not None:
            # An error on the marker's own line belongs to the unfinished cell above it.
            return (place[0], place[1] - 1) if opening == line else place
        place = int(marker[1]), max(line - opening, 1)
    return place


def named_line(text: str, line: int) -> str:
    """For a sentence: `line 3`, or `line 3 of cell 7`."""
    cell, line = locate(text, line)
    return f"line {line}" if cell is None else f"line {line} of cell {cell}"
