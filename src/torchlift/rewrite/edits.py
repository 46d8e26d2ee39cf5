"""Text edits, and how positions move under them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Edit:
    start: int
    end: int
    text: str

    def clashes(self, other: Edit) -> bool:
        """Identical edits do not clash: they are made once."""
        overlap = self.start < other.end and other.start < self.end
        return self != other and (overlap or self.start == self.end == other.start == other.end)


class EditSet:
    """Edits that can all be made at once."""

    def __init__(self) -> None:
        self.edits: list[Edit] = []

    def covers(self, start: int, end: int) -> bool:
        """Whether an edit replaces more than this span and a pair of brackets, so that one of the span would clash."""
        at = bisect_right(self.edits, start, key=lambda edit: edit.start)
        return any(end <= edit.end and edit.end - edit.start > end - start + 2 for edit in self.edits[at - 1 : at])

    def add(self, edits: Sequence[Edit]) -> bool:
        """Takes all of the edits, or none if one clashes with those already taken."""
        for edit in edits:
            at = bisect_left(self.edits, edit)
            if any(edit.clashes(other) for other in self.edits[max(at - 2, 0) : at + 2]):
                return False
        for edit in edits:
            at = bisect_left(self.edits, edit)
            if self.edits[at : at + 1] != [edit]:
                self.edits.insert(at, edit)
        return True


def apply_edits(text: str, edits: Iterable[Edit], offset: int = 0) -> str:
    """`offset` is where the text starts in the coordinates of the edits."""
    parts, done = [], 0
    for edit in sorted(set(edits)):
        parts += [text[done : edit.start - offset], edit.text]
        done = edit.end - offset
    return "".join([*parts, text[done:]])


class Revision:
    """One round of edits to a text."""

    def __init__(self, before: str, edits: Iterable[Edit]) -> None:
        self.before = before
        self.edits = sorted(set(edits))
        self.after = apply_edits(before, self.edits)
        #: Where each edit's text starts afterwards.
        self.starts: list[int] = []
        shift = 0
        for edit in self.edits:
            self.starts.append(edit.start + shift)
            shift += len(edit.text) - (edit.end - edit.start)

    def trace(self, offset: int, snippet: str) -> int:
        """Where the code at this offset stood before. Code that an edit carried along is known by its snippet."""
        index = bisect_left(self.starts, offset + 1) - 1
        if index < 0:
            return offset
        edit, inside = self.edits[index], offset - self.starts[index]
        if inside >= len(edit.text):
            return edit.end + inside - len(edit.text)
        found = edit.start - 1
        for _ in range(edit.text.count(snippet, 0, inside) + 1):
            later = self.before.find(snippet, found + 1, edit.end)
            found = found if later < 0 else later
        return max(found, edit.start)
