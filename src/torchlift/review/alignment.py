"""Finds the same place in two versions of a text, whoever changed it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, takewhile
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
        if not stretch.is_same:
            return stretch.new.start
        return stretch.new.start + offset - stretch.old.start

    def _at(self, offset: int) -> Stretch:
        return self.stretches[bisect_right(self.stretches, offset, key=lambda each: each.old.start) - 1]


def _matched(old: Sequence[str], new: Sequence[str], old_start: int, new_start: int) -> Iterator[Stretch]:
    before, after = (list(accumulate(map(len, side), initial=at)) for side, at in ((old, old_start), (new, new_start)))
    for first, second, is_same in matched_runs(old, new):
        spans = range(before[first.start], before[first.stop]), range(after[second.start], after[second.stop])
        yield Stretch(*spans, is_same)


def matched_runs(old: Sequence[str], new: Sequence[str]) -> Iterator[Stretch]:
    """By index. Shared ends are matched first: difflib alone takes a changed line's twin below for the line itself."""
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    pending = [Stretch(range(len(old)), range(len(new)), False)]
    while pending:
        first, second, is_same = stretch = pending.pop()
        if is_same:
            yield stretch
            continue
        if size := _shared_length(old, new, first, second):
            left = right = 0
        elif size := _shared_length(old, new, first[::-1], second[::-1]):
            left, right = len(first) - size, len(second) - size
        else:
            left, right, size = matcher.find_longest_match(first.start, first.stop, second.start, second.stop)
            left, right = left - first.start, right - second.start
        if size:
            pending += [
                Stretch(first[left + size :], second[right + size :], False),
                Stretch(first[left : left + size], second[right : right + size], True),
                Stretch(first[:left], second[:right], False),
            ]
        elif first or second:
            yield stretch


def _shared_length(old: Sequence[str], new: Sequence[str], first: range, second: range) -> int:
    return sum(1 for _ in takewhile(lambda pair: old[pair[0]] == new[pair[1]], zip(first, second, strict=False)))
