"""A notebook's code cells as one Python text, in which a marker line opens each cell.

The marker is a statement, not a comment, so that no rule takes the statements of two cells for neighbours.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source import magics
from torchlift.source.lines import Lines, split_lines
from torchlift.source.parsing import InNeitherPython, TooDeep, parse

NOTEBOOK_SUFFIX = ".ipynb"

_MARKER = re.compile(r'^(?:if )?"<torchlift cell (\d+)>":?\n', re.MULTILINE)
_MENTIONED_LINE = re.compile(r"\bline (\d+)")
_INDENTED = re.compile(r"(?:[ \t]*\r?\n)*[ \t]+[^\s#]")


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == NOTEBOOK_SUFFIX


class JoinedCells:
    """A cell that does not parse cannot have run either. So it is kept as it is, and the others are read without it."""

    def __init__(self, path: Path, code: Mapping[int, str]) -> None:
        """The code is by cell number."""
        self.path = path
        filled = {number: source for number, source in code.items() if source.strip()}
        self.errors = [error for number, source in filled.items() if (error := _fault(path, number, source))]
        self.unparsed = {error.cell for error in self.errors if error.cell}
        # A new import goes into the first cell, which therefore has to be Python.
        readable = [number for number in filled if number not in self.unparsed and magics.is_python(filled[number])]
        self.sources = {number: source for number, source in filled.items() if readable and number >= readable[0]}
        self.text = join_cells(self.sources, self.unparsed)

    def changed_cells(self, text: str) -> dict[int, str]:
        """Their sources in a new version of the joined text. Raises FileError."""
        try:
            new = split_cells(text)
            if list(new) != list(self.sources):
                raise ValueError("a fix would reach across cells")
            if split_cells(self.text) != self.sources:
                raise ValueError("some of its code reads like torchlift's own stand-in for a magic")
        except ValueError as error:
            raise FileError(self.path, f"left as it is, because {error}") from None
        return {number: source for number, source in new.items() if source != self.sources[number]}


@lru_cache(maxsize=1024)  # an editor asks about every cell at every key
def _fault(path: Path, number: int, source: str) -> FileError | None:
    try:
        parse(join_cells({number: source}))
    except SyntaxError as error:
        version = "2 or 3" if isinstance(error, InNeitherPython) else ".".join(map(str, sys.version_info[:2]))
        cause = error.msg if isinstance(error, TooDeep) else f"not valid Python {version}: {error.msg}"
        cause = _MENTIONED_LINE.sub(lambda match: f"line {int(match[1]) - 1}", cause)  # the marker is line 1
        line = min(max((error.lineno or 1) - 1, 1), len(split_lines(source)))
        return FileError(path, f"{cause}; this cell was passed over", line, number)
    return None


def join_cells(sources: Mapping[int, str], unparsed: Collection[int] = ()) -> str:
    """The sources are by cell number."""
    parts = []
    for number, source in sources.items():
        mask = magics.mask_whole if number in unparsed else magics.mask
        marker, text = f'"<torchlift cell {number}>"', mask(f"{source}\n")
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


def first_lines(text: str) -> dict[int, int]:
    """The line of the joined text on which each cell's code starts."""
    lines = Lines(text)
    return {int(marker[1]): lines.line(marker.start()) + 1 for marker in _MARKER.finditer(text)}


def named_line(text: str, line: int) -> str:
    """For a sentence: `line 3`, or `line 3 of cell 7`."""
    cell, line = locate(text, line)
    return f"line {line}" if cell is None else f"line {line} of cell {cell}"
