"""Unified diffs that `git apply` accepts."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlift.source import git
from torchlift.source.cells import is_notebook, split_cells
from torchlift.source.journal import Change
from torchlift.source.roots import real

_NO_NEWLINE = b"\n\\ No newline at end of file\n"
#: To git, only LF ends a line.
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def unified_diff(name: str, before: bytes, after: bytes) -> bytes:
    old, new = (_quoted(f"{side}/{name}") for side in "ab")
    lines = difflib.diff_bytes(difflib.unified_diff, _LINE.findall(before), _LINE.findall(after), old, new)
    return b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)


def text_diff(name: str, before: str, after: str) -> str:
    """For reading, not for applying."""
    return unified_diff(name, before.encode(errors="replace"), after.encode(errors="replace")).decode(errors="replace")


def changed_parts(path: Path, before: str, after: str) -> list[tuple[int | None, str, str]]:
    """The old and the new text as their author sees them: the file, or each changed cell with its number.

    Raises ValueError for a notebook's text that no longer stands for its cells.
    """
    if not is_notebook(path):
        return [(None, before, after)]
    old, new = split_cells(before), split_cells(after)
    if old.keys() != new.keys():
        raise ValueError("a fix would reach across cells")
    return [(cell, f"{old[cell]}\n", f"{new[cell]}\n") for cell in old if old[cell] != new[cell]]


@dataclass(frozen=True)
class Patch:
    data: bytes
    #: Where it has to be applied. None if the working folder will do.
    apply_in: Path | None


def project_patch(changes: Sequence[Change], root: Path) -> Patch:
    """In each file's own encoding. In a repository its paths start at the top, as those of `git diff` do."""
    here = real(Path())
    is_below = all(each.path.is_relative_to(here) for each in changes)
    start = here if is_below else root
    top = start if os.path.exists(start / ".git") else git.top_level(start) or start
    parts = []
    for change in changes:
        name = change.path.relative_to(top).as_posix()
        if top != here:  # without this line, git takes the paths to start at the folder that it is run in
            old, new = (_quoted(f"{side}/{name}").removesuffix(b"\t") for side in "ab")
            parts.append(b"diff --git %s %s\n" % (old, new))
        parts.append(unified_diff(name, change.old, change.new))
    return Patch(b"".join(parts), None if is_below else top)


def _quoted(name: str) -> bytes:
    data = name.encode(errors="surrogateescape")
    if not re.search(rb'[\x00-\x1f"\\]', data):
        return data + b"\t" * (b" " in data)
    return b'"' + re.sub(rb'[\x00-\x1f"\\]', lambda match: b"\\%03o" % match.group()[0], data) + b'"'
