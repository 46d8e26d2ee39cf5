"""Keeps two fixes of one round from using one new name for different things.

Each chose its name without seeing the other's. The one that waits chooses again in the next round.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlift.analysis.syntax.tree import function_of
from torchlift.rewrite.changes import Change
from torchlift.rewrite.edits import Edit


class NewName(NamedTuple):
    name: str
    #: None for a global.
    function: ast.AST | None


class _Use(NamedTuple):
    #: Those of one fix that hold the name, in order.
    edits: list[Edit]
    #: A global that a function reads is needed for good, and any other name from its first edit to its last.
    lasts: bool

    def disturbs(self, other: _Use) -> bool:
        if self.edits[0] == other.edits[0]:  # one definition serves both
            return False
        overlap = self.edits[0].start < other.edits[-1].end and other.edits[0].start < self.edits[-1].end
        return self.lasts or other.lasts or overlap


class Claims:
    """The new names of the fixes that a round has taken so far."""

    def __init__(self) -> None:
        self._uses: dict[NewName, list[_Use]] = defaultdict(list)

    def allow(self, names: Sequence[NewName], changes: Sequence[Change], edits: Sequence[Edit]) -> bool:
        return not any(
            use.disturbs(other) for name, use in _uses_of(names, changes, edits) for other in self._uses[name]
        )

    def add(self, names: Sequence[NewName], changes: Sequence[Change], edits: Sequence[Edit]) -> None:
        for name, use in _uses_of(names, changes, edits):
            self._uses[name].append(use)


def _uses_of(
    names: Sequence[NewName], changes: Sequence[Change], edits: Sequence[Edit]
) -> Iterator[tuple[NewName, _Use]]:
    for each in names:
        if holders := sorted(edit for edit in edits if re.search(rf"\b{each.name}\b", edit.text)):
            lasts = each.function is None and any(function_of(change.nodes[0]) for change in changes)
            yield each, _Use(holders, lasts)
