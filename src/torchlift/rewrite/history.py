"""Traces a place in a rewritten file back to the original."""

from __future__ import annotations

from torchlift.rewrite.edits import Revision
from torchlift.source.lines import Lines, split_lines

#: This much of its first line tells a piece of code from the others that an edit carried along.
_SNIPPET_CHARACTERS = 200


class History:
    def __init__(self, original: Lines) -> None:
        self.original = original
        self.revisions: list[Revision] = []

    def origin(self, text: str, start: int, end: int) -> int:
        """The offset in the original of this span of the latest text."""
        snippet = split_lines(text[start : min(end, start + _SNIPPET_CHARACTERS)])[0].rstrip()
        offset = start
        for revision in reversed(self.revisions):
            offset = revision.trace(offset, snippet)
        return offset

    def is_rewritten(self, text: str, start: int, end: int) -> bool:
        """Whether a fix wrote this span of the latest text, as against carrying it along unchanged."""
        offset = self.origin(text, start, end)
        following = self.original.text[offset + end - start :][:1]
        is_whole = not following or not (following.isalnum() or following in "_.([")
        return not (self.original.text.startswith(text[start:end], offset) and is_whole)
