"""Unified diffs that `git apply` accepts."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from torchlift.analysis.project.files import Sources
from torchlift.rewrite.results import FileResult
from torchlift.source import git
from torchlift.source.cells import is_notebook, split_cells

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


def project_diff(sources: Sources, files: Iterable[FileResult]) -> bytes:
    """In each file's own encoding, and with paths that `git apply` finds from the working folder."""
    here = Path.cwd().resolve()
    base = here if sources.root.is_relative_to(here) or here.is_relative_to(sources.root) else sources.root
    diffs = []
    for file in files:
        source = sources.file(file.path)
        start = base if file.path.is_relative_to(base) else git.top_level(file.path.parent) or sources.root
        diffs.append(unified_diff(file.path.relative_to(start).as_posix(), source.data, source.encode(file.text)))
    return b"".join(diffs)


def _quoted(name: str) -> bytes:
    data = name.encode(errors="surrogateescape")
    if not re.search(rb'[\x00-\x1f"\\]', data):
        return data + b"\t" * (b" " in data)
    return b'"' + re.sub(rb'[\x00-\x1f"\\]', lambda match: b"\\%03o" % match.group()[0], data) + b'"'
