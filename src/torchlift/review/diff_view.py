"""A diff to read: numbered, syntax-coloured, with the changed words marked, and folded to the screen."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from torchlift.report.text import Line
from torchlift.review.alignment import Alignment, matched_runs
from torchlift.source.lexing import string_spans
from torchlift.source.lines import Lines, split_lines

_CONTEXT_LINES = 3
_SIGN_STYLES = {" ": "dim", "-": "bold red", "+": "bold green"}
_CHANGE_STYLES = {"-": "bold bright_white on dark_red", "+": "bold bright_white on dark_green"}
_PYTHON = Syntax("", "python", theme="ansi_dark")


def diff_rows(console: Console, before: str, after: str) -> Iterator[Text]:
    """Context and removed lines have their present numbers."""
    old, new = _printable(before), _printable(after)
    width = len(str(len(old)))
    for run in matched_runs(old, new):
        if not run.is_same:
            removed, added = _coloured(old, run.old), _coloured(new, run.new)
            _mark_changes(removed, added)
            yield from _rows(console, "-", removed, [f"{index + 1:>{width}}" for index in run.old])
            yield from _rows(console, "+", added, [" " * width] * len(run.new))
            continue
        is_first = run.old.start == 0 and run.new.start == 0
        is_last = run.old.stop == len(old) and run.new.stop == len(new)
        # The context below the change before this run, and above the change after it.
        below = range(0) if is_first else run.old[:_CONTEXT_LINES]
        above = range(0) if is_last else run.old[len(below) :][-_CONTEXT_LINES:]
        for shown in filter(None, (below, above)):
            if below and below.stop < shown.start:
                yield Text(f"{'':>{width}} ...", "dim")
            yield from _rows(console, " ", _coloured(old, shown), [f"{index + 1:>{width}}" for index in shown])


def _rows(console: Console, sign: str, code: Text, numbers: list[str]) -> Iterator[Text]:
    for number, row in zip(numbers, code.split(allow_blank=True), strict=False):
        yield from _folded(console, number, sign, row)


def _printable(text: str) -> list[str]:
    return [Line(line.rstrip("\r\n").expandtabs(4)).text + "\n" for line in split_lines(text)]


def _coloured(lines: list[str], shown: range) -> Text:
    """Colouring begins at a line that is not inside a string, and not at the top of a long file."""
    text = "".join(lines)
    positions, first = Lines(text), sum(map(len, lines[: shown.start]))
    begin = first
    for opening, closing in reversed(string_spans(text)):
        begin = positions.line_start(opening) if opening < begin < closing else begin
    return _PYTHON.highlight(text[begin:first] + "".join(lines[shown.start : shown.stop]))[first - begin :]


def _mark_changes(removed: Text, added: Text) -> None:
    for stretch in Alignment(removed.plain, added.plain).stretches:
        if not stretch.is_same:
            removed.stylize(_CHANGE_STYLES["-"], stretch.old.start, stretch.old.stop)
            added.stylize(_CHANGE_STYLES["+"], stretch.new.start, stretch.new.stop)


def _folded(console: Console, number: str, sign: str, row: Text) -> Iterator[Text]:
    """The rest of a long line is indented past its start, so that it cannot be taken for a statement."""
    room = max(console.width - len(number) - 3, 10)
    indent = min(len(row.plain) - len(row.plain.lstrip(" ")) + 4, room // 2)
    arrow = "↳" if console.encoding.startswith("utf") else ">"
    first = row.wrap(console, room, overflow="fold")[0]
    rest = row[len(row.plain) - len(row.plain[len(first) :].lstrip(" ")) :]
    later = [Text(" " * indent) + part for part in rest.wrap(console, room - indent, overflow="fold")] if rest else []
    for index, part in enumerate([first, *later]):
        part.rstrip()
        if sign == " ":
            part.stylize("dim")
        gutter = f"{arrow:>{len(number)}}" if index else number
        yield Text.assemble((gutter, "dim"), " ", (sign, _SIGN_STYLES[sign]), " ", part)
