"""An editor's buffer at one version, and positions in it as the editor counts them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from lsprotocol import types

from torchlift.errors import FileError
from torchlift.rewrite.edits import Edit
from torchlift.source.lines import Lines

#: The codec, and the bytes in one unit, of each position encoding.
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_BOM = "\ufeff"


@dataclass(frozen=True)
class Document:
    """Has its own line table, because that of pygls also splits at form feeds."""

    uri: str
    path: Path
    version: int
    text: str
    position_encoding: str = "utf-16"
    #: A byte order mark before the text. Some editors send it, and count it in the first line's positions.
    mark: str = ""

    def with_sent(self, version: int, sent: str) -> Document:
        text = sent.removeprefix(_BOM)
        return replace(self, version=version, text=text, mark=_BOM if text != sent else "")

    @property
    def buffers(self) -> list[Document]:
        """What the editor shows of it: itself, or a notebook's cells."""
        return [self]

    @property
    def bad_cells(self) -> list[FileError]:
        return []

    def buffer_line(self, line: int, cell: int | None = None) -> tuple[Document, int]:
        """The buffer that shows this line of the text, or of the cell, and the line's number there."""
        return self, min(line, len(self.lines.starts))

    def buffer_range(self, extent: types.Range) -> tuple[Document, types.Range]:
        """For a range within one line."""
        buffer, line = self.buffer_line(extent.start.line + 1)
        start, end = (types.Position(line - 1, each.character) for each in (extent.start, extent.end))
        return buffer, types.Range(start, end)

    def own_position(self, uri: str, position: types.Position) -> types.Position | None:
        """For a position in one of its buffers. None in a cell that is not read."""
        return position

    def buffer_edits(self, edits: Iterable[Edit]) -> Iterator[tuple[Document, list[types.TextEdit]]]:
        """Raises FileError."""
        yield self, self.text_edits(edits)

    def text_edits(self, edits: Iterable[Edit]) -> list[types.TextEdit]:
        def at(offset: int) -> types.Position:
            return self.position(*self.lines.position(offset))

        return [types.TextEdit(types.Range(at(edit.start), at(edit.end)), edit.text) for edit in edits]

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)

    def position(self, line: int, column: int) -> types.Position:
        """From the engine's line and column, which count from 1 and in code points."""
        start = self.lines.starts[line - 1]
        return types.Position(line - 1, self._margin(line) + self._width(self.text[start : start + column - 1]))

    def place(self, position: types.Position) -> tuple[int, int]:
        """The reverse of `position`. What lies past the end of a line or of the text is at that end."""
        if position.line >= len(self.lines.starts):
            return self.lines.position(len(self.text))
        widths = accumulate(map(self._width, self.lines.line_text(position.line + 1)))
        return position.line + 1, 1 + sum(
            width <= position.character - self._margin(position.line + 1) for width in widths
        )

    def offset(self, position: types.Position) -> int:
        line, column = self.place(position)
        return self.lines.starts[line - 1] + column - 1

    def line_end(self, line: int) -> types.Position:
        return self.position(line, len(self.lines.line_text(line)) + 1)

    def _margin(self, line: int) -> int:
        return self._width(self.mark) if line == 1 else 0

    def _width(self, text: str) -> int:
        if text.isascii():
            return len(text)
        codec, size = _UNITS[self.position_encoding]
        return len(text.encode(codec, "surrogatepass")) // size
