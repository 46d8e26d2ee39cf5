"""Reads a notebook's code, and puts new code back in its place: no other byte of the JSON is written again."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from torchlift.errors import FileError
from torchlift.source.cells import JoinedCells
from torchlift.source.lines import Lines, split_lines

NOTEBOOK_FORMAT = 4
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _Value:
    """A JSON value, and where it is written."""

    value: Any
    start: int
    end: int


class Notebook(JoinedCells):
    """Raises FileError. Cells are numbered from 1, counting those of every type."""

    def __init__(self, path: Path, saved: str) -> None:
        self.saved = saved
        self._code = _code_cells(path, saved)
        super().__init__(path, self._code)

    def with_text(self, text: str) -> str:
        """The JSON for a new version of the joined text."""
        parts, done = [], 0
        for number, source in self.changed_cells(text).items():
            old = self._written[number]
            parts += [self.saved[done : old.start], self._in_layout_of(old, source)]
            done = old.end
        return "".join([*parts, self.saved[done:]])

    def saved_line(self, cell: int, line: int) -> int:
        """The line of the JSON on which a line of a cell is written."""
        source = self._written[cell]
        items = [source] if isinstance(source.value, str) else list(_inside(self.saved, source.start))
        offset = sum(map(len, split_lines(self._code[cell])[: line - 1]))
        ends = accumulate(len(item.value) for item in items)
        item = next((item for item, end in zip(items, ends, strict=True) if offset < end), items[-1])
        return self._lines.line(item.start)

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.saved)

    @cached_property
    def _written(self) -> dict[int, _Value]:
        cells = _inside(self.saved, _member(self.saved, self.saved.index("{"), "cells").start)
        return {n: _member(self.saved, cell.start, "source") for n, cell in enumerate(cells, 1) if n in self._code}

    def _in_layout_of(self, old: _Value, source: str) -> str:
        saved = self.saved
        escapes = saved[old.start : old.end].isascii() and not "".join(old.value).isascii()
        if isinstance(old.value, str):
            return json.dumps(source, ensure_ascii=escapes)
        items = list(_inside(saved, old.start))
        spelled = {item.value: saved[item.start : item.end] for item in items}
        opening, closing = saved[old.start : items[0].start], saved[items[-1].end : old.end]
        separator = saved[items[0].end : items[1].start] if items[1:] else f",{opening[1:]}"
        lines = [spelled.get(line) or json.dumps(line, ensure_ascii=escapes) for line in split_lines(source)]
        return opening + separator.join(lines) + closing if lines else "[]"


def _code_cells(path: Path, saved: str) -> dict[int, str]:
    try:
        content = json.loads(saved)
    except json.JSONDecodeError as error:
        raise FileError(path, f"not a notebook, since its JSON fails at line {error.lineno}: {error.msg}") from None
    except RecursionError:
        raise FileError(path, "not a notebook, since its JSON is nested too deeply") from None
    version = content.get("nbformat") if isinstance(content, dict) else None
    if isinstance(version, int) and version != NOTEBOOK_FORMAT:
        cure = "`jupyter nbconvert --to notebook --inplace` converts it"
        raise FileError(path, f"a notebook of format {version}, where torchlift reads {NOTEBOOK_FORMAT}; {cure}")
    try:
        if not _is_python(content.get("metadata", {})):
            return {}
        cells = enumerate(content["cells"], 1)
        return {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    except (AttributeError, KeyError, TypeError):
        raise FileError(path, "not a notebook: it needs a list of `cells`, each with a type and a source") from None


def _is_python(metadata: dict[str, Any]) -> bool:
    named = metadata.get("language_info", {}).get("name") or metadata.get("kernelspec", {}).get("language")
    return "python" in str(named or "python").lower()


def _inside(saved: str, start: int) -> Iterator[_Value]:
    """The items of the array, or the keys and values of the object, that starts here. The JSON is known to be valid."""
    end = start + 1
    while (gap := _BETWEEN_VALUES.match(saved, end)) and saved[gap.end()] not in "]}":
        value, end = _DECODER.raw_decode(saved, gap.end())
        yield _Value(value, gap.end(), end)


def _member(saved: str, start: int, name: str) -> _Value:
    parts = list(_inside(saved, start))
    return {key.value: value for key, value in zip(parts[::2], parts[1::2], strict=True)}[name]
