"""An editor's buffer at one version, and positions in it as the editor counts them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from lsprotocol import types

from torchlift.rewrite.edits import Edit
from torchlift.source.lines import Lines

#: The codec, and the bytes in one unit, of each position encoding.
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@dataclass(frozen=True)
class Document:
    """Has its own line table, because that of pygls also splits at form feeds."""

    uri: str
    path: Path
    version: int
    text: str
    position_encoding: str = "utf-16"

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)

    def position(self, line: int, column: int) -> types.Position:
        """From the engine's line and column, which count from 1 and in code points."""
        start = self.lines.starts[line - 1]
        return types.Position(line - 1, self._width(self.text[start : start + column - 1]))

    def place(self, position: types.Position) -> tuple[int, int]:
        """The reverse of `position`. What lies past the end of a line or of the text is at that end."""
        if position.line >= len(self.lines.starts):
            return self.lines.position(len(self.text))
        widths = accumulate(map(self._width, self.lines.line_text(position.line + 1)))
        return position.line + 1, 1 + sum(width <= position.character for width in widths)

    def line_end(self, line: int) -> types.Position:
        return self.position(line, len(self.lines.line_text(line)) + 1)

    def text_edits(self, edits: Iterable[Edit]) -> list[types.TextEdit]:
        def at(offset: int) -> types.Position:
            return self.position(*self.lines.position(offset))

        return [types.TextEdit(types.Range(at(edit.start), at(edit.end)), edit.text) for edit in edits]

    def _width(self, text: str) -> int:
        if text.isascii():
            return len(text)
        codec, size = _UNITS[self.position_encoding]
        return len(text.encode(codec, "surrogatepass")) // size
