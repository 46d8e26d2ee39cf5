"""Keeps two fixes of one round from using one new name for different things.

Each chose its name without seeing the other's. The one that waits chooses again in the next round.
"""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from torchlift.analysis.syntax.tree import function_of
from torchlift.rewrite.changes import Change
from torchlift.rewrite.edits import Edit


class NewName(NamedTuple):
    name: str
    #: None for a global.
    function: ast.AST | None


class Use(NamedTuple):
    """The stretch of text over which a fix needs a new name."""

    name: NewName
    #: The first of its edits that hold the name, and where the last one ends.
    first: Edit
    end: int
    #: A global that a function reads is needed for good.
    lasts: bool

    def disturbs(self, other: Use) -> bool:
        if self.first == other.first:  # one definition serves both
            return False
        return self.lasts or other.lasts or (self.first.start < other.end and other.first.start < self.end)


class Claims:
    """The new names of the fixes that a round has taken so far."""

    def __init__(self) -> None:
        #: In order. None disturbs another, so a new one need only be held against its neighbours.
        self._uses: dict[NewName, list[Use]] = defaultdict(list)

    def allow(self, uses: Sequence[Use]) -> bool:
        for use in uses:
            known = self._uses[use.name]
            index = bisect_left(known, use.first, key=_first_edit)
            if any(map(use.disturbs, known[max(index - 1, 0) : index + 2])):
                return False
        return True

    def add(self, uses: Sequence[Use]) -> None:
        for use in uses:
            known = self._uses[use.name]
            index = bisect_left(known, use.first, key=_first_edit)
            if index < len(known) and (same := known[index]).first == use.first:
                known[index] = use._replace(end=max(use.end, same.end), lasts=use.lasts or same.lasts)
            else:
                known.insert(index, use)


def uses_of(names: Sequence[NewName], changes: Sequence[Change], edits: Sequence[Edit]) -> list[Use]:
    found = []
    for each in names:
        if holders := sorted(edit for edit in edits if re.search(rf"\b{each.name}\b", edit.text)):
            lasts = each.function is None and any(function_of(change.nodes[0]) for change in changes)
            found.append(Use(each, holders[0], holders[-1].end, lasts))
    return found


def _first_edit(use: Use) -> Edit:
    return use.first
