"""An editor's buffer at one version, and positions in it as the editor counts them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile
from operator import eq
from pathlib import Path

from lsprotocol import types

from torchlift.rewrite.edits import Edit
from torchlift.source.lines import Lines, split_lines

#: The codec, and the bytes in one unit, of each position encoding.
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
#: No position lies between a CR and its LF.
_CHARACTER = re.compile(r"\r\n|.", re.DOTALL)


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


def edits_between(before: str, after: str) -> Iterator[Edit]:
    """Small edits, so that the cursor, marks and folds stay where they are."""
    old, new = split_lines(before), split_lines(after)
    starts = [0, *accumulate(map(len, old))]
    for change, first, last, new_first, new_last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change == "equal":
            continue
        if last - first == new_last - new_first:
            yield from map(_narrowed, starts[first:last], old[first:last], new[new_first:new_last])
        else:
            yield _narrowed(starts[first], "".join(old[first:last]), "".join(new[new_first:new_last]))


def shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items are the same at the start, and how many of the rest at the end."""
    head = sum(takewhile(bool, map(eq, old, new)))
    return head, sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))


def _narrowed(start: int, old: str, new: str) -> Edit:
    old_parts, new_parts = _CHARACTER.findall(old), _CHARACTER.findall(new)
    head, tail = shared_ends(old_parts, new_parts)
    start += sum(map(len, old_parts[:head]))
    removed = sum(map(len, old_parts[head : len(old_parts) - tail]))
    return Edit(start, start + removed, "".join(new_parts[head : len(new_parts) - tail]))
