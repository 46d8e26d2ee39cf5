"""Judges whether an edit removed a graph break."""

from __future__ import annotations

import difflib
from pathlib import Path

from torchlift.source.lines import split_lines
from torchlift.verify.verdicts import Compilation, Compiled


def why_no_gain(before: Compilation, after: Compilation, path: Path, old_text: str, new_text: str) -> str | None:
    """None if a break is gone, in either mode, and nothing got worse. The texts are those of the edited file."""
    if not after.modes or after.status in (Compiled.UNAVAILABLE, Compiled.NOT_RUN):
        return f"it could not be compiled to show that a break is gone: {after.reason}"
    if after.status is Compiled.WRONG and before.status is not Compiled.WRONG:
        return after.reason
    if after.raises and not before.raises:
        return f"with it, compiling fails: {after.reason}"
    if any(
        before.modes.get(mode) in (Compiled.BREAKS, Compiled.WRONG) and status is Compiled.ONE_GRAPH
        for mode, status in after.modes.items()
    ):
        return None
    if before.modes and not after.raises and _count(after) < _count(before):
        return None
    # Under fullgraph=True only the first break shows. It must have been on the edited lines, and now be elsewhere.
    matcher = difflib.SequenceMatcher(None, split_lines(old_text), split_lines(new_text))
    edits = [each[1:] for each in matcher.get_opcodes() if each[0] != "equal"]
    old_lines = {line + 1 for start, end, _, _ in edits for line in range(start, end)}
    new_lines = {line + 1 for _, _, start, end in edits for line in range(start, end)}
    was_here = any(each.mode == "fullgraph" and each.path == path and each.line in old_lines for each in before.breaks)
    left = [each for each in after.breaks if each.mode == "fullgraph"]
    is_elsewhere = all(each.is_located and not (each.path == path and each.line in new_lines) for each in left)
    return None if was_here and is_elsewhere else "it removes no graph break on the inputs that were tried"


def _count(compilation: Compilation) -> int:
    return sum(each.mode == "default" for each in compilation.breaks)
