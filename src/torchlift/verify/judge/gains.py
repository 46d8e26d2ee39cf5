"""Judges whether an edit removed a graph break."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from torchlift.source.lines import split_lines
from torchlift.verify.judge.verdicts import Compilation, Compiled, CompileReason
from torchlift.verify.worker.protocol.replies import Mode


class Setback(Enum):
    NOT_WHOLE = auto()
    NOT_COMPILED = auto()
    NOW_WRONG = auto()
    NOW_RAISES = auto()
    NO_BREAK_GONE = auto()


@dataclass(frozen=True)
class NoGain:
    setback: Setback
    #: What compiling said, with the edit.
    reason: CompileReason | None = None

    @property
    def does_harm(self) -> bool:
        return self.setback in (Setback.NOW_WRONG, Setback.NOW_RAISES)


def why_no_gain(before: Compilation, after: Compilation, path: Path, old_text: str, new_text: str) -> NoGain | None:
    """None if a break is gone, in either mode, and nothing got worse. The texts are those of the edited file."""
    if not after.modes or after.status in (Compiled.UNAVAILABLE, Compiled.NOT_RUN):
        return NoGain(Setback.NOT_COMPILED, after.reason)
    if after.status is Compiled.WRONG and before.status is not Compiled.WRONG:
        return NoGain(Setback.NOW_WRONG, after.reason)
    if after.raises and not before.raises:
        return NoGain(Setback.NOW_RAISES, after.reason)
    became_whole = any(
        before.modes.get(mode) in (Compiled.BREAKS, Compiled.WRONG) and status is Compiled.ONE_GRAPH
        for mode, status in after.modes.items()
    )
    has_fewer = bool(before.modes) and not after.raises and _count(after) < _count(before)
    if became_whole or has_fewer or _first_break_moved(before, after, path, old_text, new_text):
        return None
    return NoGain(Setback.NO_BREAK_GONE)


def _count(compilation: Compilation) -> tuple[int, int, int]:
    """Of two versions with as many breaks, the one that has them at its edge computes in fewer graphs."""
    breaks = sum(each.mode is Mode.DEFAULT for each in compilation.breaks)
    return breaks, compilation.graphs, len(compilation.recompiles)


def _first_break_moved(before: Compilation, after: Compilation, path: Path, old_text: str, new_text: str) -> bool:
    """Under fullgraph=True only the first break shows. It must have been on the edited lines, and now be elsewhere."""
    matcher = difflib.SequenceMatcher(None, split_lines(old_text), split_lines(new_text))
    edits = [each[1:] for each in matcher.get_opcodes() if each[0] != "equal"]
    old_lines = {(path, line + 1) for start, end, _, _ in edits for line in range(start, end)}
    new_lines = {(path, line + 1) for _, _, start, end in edits for line in range(start, end)}
    had, has = ([each for each in side.breaks if each.mode is Mode.FULLGRAPH] for side in (before, after))
    was_here = any((each.path, each.line) in old_lines for each in had)
    return was_here and all(each.is_located and (each.path, each.line) not in new_lines for each in has)
