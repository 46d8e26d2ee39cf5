"""Where two versions of a buffer differ."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile
from operator import eq

from torchlift.rewrite.edits import Edit
from torchlift.source.lines import split_lines

#: No position lies between a CR and its LF.
_CHARACTER = re.compile(r"\r\n|.", re.DOTALL)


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
