"""Follows a place in a text into another version of it, whoever made that one."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

from torchlift.source.lines import Lines, split_lines
from torchlift.source.matching import Matcher

_TOKEN = re.compile(r"\w+|\S")


def follow(offset: int, old: str, new: str) -> int | None:
    """Where this character of `old` is in `new`. None if its token is gone."""
    if old == new:
        return offset
    kept = _kept(old, new)
    if not (count := bisect_right(kept, offset, key=lambda stretch: stretch[0])):
        return None
    start, end, moved = kept[count - 1]
    return offset - start + moved if offset < end else None


def follow_line(line: int, old: str, new: str) -> set[int]:
    """The lines of `new` that hold what is left of this line of `old`."""
    if old == new:
        return {line}
    before, after = _lines(old), _lines(new)
    if line > len(before.starts):
        return set()
    first = before.starts[line - 1]
    offsets = (follow(token.start(), old, new) for token in _TOKEN.finditer(old, first, before.line_end(first)))
    return {after.line(offset) for offset in offsets if offset is not None}


def nearest_line(line: int, old: str, new: str) -> int:
    """Where this line of `old` is in `new`; or, if it is gone, where the next one is that is left."""
    if old == new:
        return line
    later = (follow_line(each, old, new) for each in range(line, len(_lines(old).starts) + 1))
    return min(next(filter(None, later), {line}))


@lru_cache(maxsize=16)
def _lines(text: str) -> Lines:
    """Fix after fix is followed through the same two texts."""
    return Lines(text)


@lru_cache(maxsize=64)
def _kept(old: str, new: str) -> list[tuple[int, int, int]]:
    """The start and end of each stretch that both have, and its start in `new`; in order."""
    before, after = [*Lines(old).starts, len(old)], [*Lines(new).starts, len(new)]
    kept = []
    # Without their indentation, or a file that was indented anew would be compared token by token.
    was, now = ([line.lstrip(" \t") for line in split_lines(text)] for text in (old, new))
    for tag, i, i_end, j, j_end in Matcher(was, now).get_opcodes():
        if tag == "equal" and old[before[i] : before[i_end]] == new[after[j] : after[j_end]]:
            kept.append((before[i], before[i_end], after[j]))
        elif tag == "equal":
            for line, other in zip(range(i, i_end), range(j, j_end), strict=True):
                length = len(was[line])
                kept.append((before[line + 1] - length, before[line + 1], after[other + 1] - length))
        elif tag == "replace":
            tokens = _TOKEN.finditer(old, before[i], before[i_end]), _TOKEN.finditer(new, after[j], after[j_end])
            kept += _kept_tokens(*map(list, tokens))
    return kept


def _kept_tokens(old: list[re.Match[str]], new: list[re.Match[str]]) -> Iterator[tuple[int, int, int]]:
    matcher = Matcher([each[0] for each in old], [each[0] for each in new])
    for i, j, size in matcher.get_matching_blocks():
        for was, now in zip(old[i : i + size], new[j : j + size], strict=True):
            yield was.start(), was.end(), now.start()
