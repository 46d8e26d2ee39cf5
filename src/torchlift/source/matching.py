"""Lines up two versions of a sequence, as difflib does, in a time that long sequences can afford."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from difflib import Match, SequenceMatcher
from itertools import pairwise

#: difflib's time grows with the cube of the length where items repeat, as blank lines and brackets do.
_MAX_WHOLE = 300


class Matcher(SequenceMatcher[Hashable]):
    """A long sequence is first cut at the items that each version has just once."""

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, old, new, autojunk=False)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        if min(len(old), len(new)) <= _MAX_WHOLE:
            return super().get_matching_blocks()
        cuts = [(0, 0), *_anchors(old, new), (len(old), len(new))]
        blocks: list[Match] = []
        for (i, j), (i_end, j_end) in pairwise(cuts):
            piece = SequenceMatcher(None, old[i:i_end], new[j:j_end], autojunk=False)
            for each in piece.get_matching_blocks()[:-1]:
                _append(blocks, Match(i + each.a, j + each.b, each.size))
        return [*blocks, Match(len(old), len(new), 0)]


def _append(blocks: list[Match], block: Match) -> None:
    if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == (block.a, block.b):
        blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + block.size)
    else:
        blocks.append(block)


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The places in both of the most such items that keep their order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if in_old[item] == in_new[item] == 1}
    pairs = [(i, places[item]) for i, item in enumerate(old) if item in places]
    # For each length, the pair that ends the run of that length which ends earliest in `new`.
    ends: list[tuple[int, int]] = []
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and (earlier := before[run[-1]]):
        run.append(earlier)
    return run[::-1]
