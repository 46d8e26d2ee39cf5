"""The one place that converts between offsets, lines and columns."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

LINE_END = re.compile(r"\r\n|\n|\r")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+")
_INDENT = re.compile(r"[ \t\f]*")


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, a form feed does not end one."""
    return _LINE.findall(text)


class Lines:
    """Offsets count code points from 0; lines count from 1."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def starts(self) -> list[int]:
        if "\r" not in self.text:  # several times as fast
            return [0, *accumulate(len(line) + 1 for line in self.text.split("\n")[:-1])]
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    def offset(self, line: int, byte_column: int) -> int:
        """The offset of an `ast` position, whose column counts UTF-8 bytes."""
        start = self.starts[line - 1]
        prefix = self.text[start : start + byte_column]
        if prefix.isascii():
            return start + byte_column
        return start + len(prefix.encode()[:byte_column].decode())

    def line(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def position(self, offset: int) -> tuple[int, int]:
        """Line and column, both from 1."""
        line = self.line(offset)
        return line, offset - self.starts[line - 1] + 1

    def line_start(self, offset: int) -> int:
        return self.starts[self.line(offset) - 1]

    def line_end(self, offset: int) -> int:
        """Where the line's text ends, before its line break."""
        match = LINE_END.search(self.text, offset)
        return match.start() if match else len(self.text)

    def next_line_start(self, offset: int) -> int:
        match = LINE_END.search(self.text, offset)
        return match.end() if match else len(self.text)

    def line_text(self, line: int) -> str:
        start = self.starts[line - 1]
        return self.text[start : self.line_end(start)]

    def indentation(self, offset: int) -> str:
        match = _INDENT.match(self.text, self.line_start(offset))
        return match.group().rpartition("\f")[2] if match else ""

    def newline(self, offset: int) -> str:
        """The line break in use at this place."""
        match = LINE_END.search(self.text, offset) or LINE_END.search(self.text)
        return match.group() if match else "\n"
