"""Pairs the files that are gone with those that took their place, whether or not git was told of the move."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from torchlift.source.lines import split_lines

#: The share of their lines that two files must have in common. Git asks for as much.
_LEAST_LIKENESS = 0.5


def find_renames(removed: Mapping[Path, str], added: Mapping[Path, str]) -> dict[Path, Path]:
    """The old path of each added file that has one. The most alike are paired first, and each file once."""
    before, after = ({path: _lines(text) for path, text in texts.items()} for texts in (removed, added))
    pairs = [
        (likeness, old.name == new.name, old, new)
        for old in before
        for new in after
        if old.suffix == new.suffix and (likeness := _likeness(before[old], after[new])) >= _LEAST_LIKENESS
    ]
    found: dict[Path, Path] = {}
    for _, _, old, new in sorted(pairs, reverse=True):
        if new not in found and old not in found.values():
            found[new] = old
    return found


def _lines(text: str) -> Counter[str]:
    return Counter(line.strip() for line in split_lines(text) if line.strip())


def _likeness(first: Counter[str], second: Counter[str]) -> float:
    return 2 * (first & second).total() / max(first.total() + second.total(), 1)
