"""The edits that turn Python 2's syntax into Python 3's, and how positions move under them."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple

from torchlift.source.lines import Lines


class Form(Enum):
    PRINT = "the `print` statement"
    EXEC = "the `exec` statement"
    EXCEPT = "`except E, e`"
    EXCEPT_SEVERAL = "`except A, B` without brackets"
    RAISE = "`raise E, value`"
    BACKTICKS = "backticks"
    NOT_EQUAL = "`<>`"
    LONG = "numbers such as `10L`"
    OCTAL = "numbers such as `0755`"
    STRING = "old string literals"
    TUPLE_PARAMETER = "tuple parameters"
    BARE_TUPLE = "a comprehension over a bare tuple"
    TABS = "tabs mixed with spaces"


#: People who write Python 3 make these too.
_SLIPS = frozenset({Form.EXCEPT_SEVERAL, Form.OCTAL, Form.STRING, Form.BARE_TUPLE, Form.TABS})
_PRINT_CALL = re.compile(r"(?m)^[ \t]*print\(")


class Splice(NamedTuple):
    start: int
    end: int
    text: str
    form: Form


class Conversion:
    def __init__(self, before: str, splices: Iterable[Splice]) -> None:
        self.before = before
        #: Insertions at one place keep the order in which they were given.
        self.splices = sorted(splices, key=lambda each: (each.start, each.end))
        #: Where each splice's text starts in `after`.
        self._starts: list[int] = []
        parts, done, shift = [], 0, 0
        for splice in self.splices:
            parts += [before[done : splice.start], splice.text]
            self._starts.append(splice.start + shift)
            shift += len(splice.text) - (splice.end - splice.start)
            done = splice.end
        self.after = "".join([*parts, before[done:]])

    @property
    def proves_python2(self) -> bool:
        """A single `print` statement among calls of `print` is a slip as well."""
        lines = Lines(self.before)
        telling = {(lines.line(each.start), each.form) for each in self.splices if each.form not in _SLIPS}
        if [form for _, form in telling] == [Form.PRINT]:
            return _PRINT_CALL.search(self.before) is None
        return bool(telling)

    def start_before(self, offset: int) -> int:
        """Where the code that starts at this offset of `after` started."""
        index = bisect_right(self._starts, offset) - 1
        if index < 0:
            return offset
        splice = self.splices[index]
        beyond = offset - self._starts[index] - len(splice.text)
        return splice.start if beyond < 0 else splice.end + beyond

    def end_before(self, offset: int) -> int:
        """Where the code that ends at this offset of `after` ended."""
        index = bisect_left(self._starts, offset) - 1
        if index < 0:
            return offset
        splice = self.splices[index]
        return splice.end + max(offset - self._starts[index] - len(splice.text), 0)

    def line_before(self, line: int) -> int:
        starts = Lines(self.after).starts
        return Lines(self.before).line(self.start_before(starts[min(line, len(starts)) - 1]))

    def place_in_original(self, tree: ast.Module) -> None:
        """Gives the nodes of `after`'s tree their positions in `before`."""
        old, new = Lines(self.before), Lines(self.after)
        node: Any
        for node in ast.walk(tree):
            if hasattr(node, "lineno"):
                start = self.start_before(new.offset(node.lineno, node.col_offset))
                end = self.end_before(new.offset(node.end_lineno, node.end_col_offset))
                node.lineno, node.col_offset = _position(old, start)
                node.end_lineno, node.end_col_offset = _position(old, end)


def _position(lines: Lines, offset: int) -> tuple[int, int]:
    return lines.line(offset), len(lines.text[lines.line_start(offset) : offset].encode())
