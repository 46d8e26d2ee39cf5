"""Finds the same place in two versions of a text, whoever changed it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from torchlift.source.lines import split_lines

_TOKEN = re.compile(r"\w+|[ \t]+|.", re.DOTALL)
#: Matching tokens is quadratic, so a larger block counts as wholly changed.
_MAX_BLOCK_CHARACTERS = 20_000


class Stretch(NamedTuple):
    old: range
    new: range
    is_same: bool


class Alignment:
    """Line by line, and within changed lines token by token."""

    def __init__(self, old: str, new: str) -> None:
        self.stretches: list[Stretch] = []
        for block in _matched(split_lines(old), split_lines(new), 0, 0):
            if block.is_same or len(block.old) + len(block.new) > _MAX_BLOCK_CHARACTERS:
                self.stretches.append(block)
                continue
            before = _TOKEN.findall(old, block.old.start, block.old.stop)
            after = _TOKEN.findall(new, block.new.start, block.new.stop)
            self.stretches += _matched(before, after, block.old.start, block.new.start)

    def follow(self, offset: int) -> int | None:
        """Where the text at this old offset is now; None if it is gone."""
        return self.nearest(offset) if self._at(offset).is_same else None

    def nearest(self, offset: int) -> int:
        stretch = self._at(offset)
        return stretch.new.start + (offset - stretch.old.start) * stretch.is_same

    def _at(self, offset: int) -> Stretch:
        return self.stretches[bisect_right(self.stretches, offset, key=lambda each: each.old.start) - 1]


def _matched(old: Sequence[str], new: Sequence[str], old_start: int, new_start: int) -> Iterator[Stretch]:
    before, after = (list(accumulate(map(len, side), initial=at)) for side, at in ((old, old_start), (new, new_start)))
    for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield Stretch(range(before[old_from], before[old_to]), range(after[new_from], after[new_to]), tag == "equal")
