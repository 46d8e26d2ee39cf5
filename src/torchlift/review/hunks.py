"""A diff to read: numbered, syntax-coloured, with the changed words marked, and folded to the screen."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher

from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from torchlift.report.text import Line
from torchlift.review.alignment import Alignment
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
    for number, group in enumerate(SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(_CONTEXT_LINES)):
        if number:
            yield Text(f"{'':>{width}} ...", "dim")
        for tag, old_from, old_to, new_from, new_to in group:
            removed, added = _coloured(old, old_from, old_to), _coloured(new, new_from, new_to)
            if tag != "equal":
                _mark_changes(removed, added)
            for line, row in enumerate(removed.split(allow_blank=True)[: old_to - old_from], old_from + 1):
                yield from _folded(console, f"{line:>{width}}", " " if tag == "equal" else "-", row)
            for row in added.split(allow_blank=True)[: (new_to - new_from) * (tag != "equal")]:
                yield from _folded(console, " " * width, "+", row)


def _printable(text: str) -> list[str]:
    return [Line(line.rstrip("\r\n").expandtabs(4)).text + "\n" for line in split_lines(text)]


def _coloured(lines: list[str], start: int, end: int) -> Text:
    """Colouring begins at a line that is not inside a string, and not at the top of a long file."""
    text = "".join(lines)
    positions, first = Lines(text), sum(map(len, lines[:start]))
    begin = first
    for opening, closing in reversed(string_spans(text)):
        begin = positions.line_start(opening) if opening < begin < closing else begin
    return _PYTHON.highlight(text[begin:first] + "".join(lines[start:end]))[first - begin :]


def _mark_changes(removed: Text, added: Text) -> None:
    for stretch in Alignment(removed.plain, added.plain).stretches:
        if not stretch.is_same:
            removed.stylize(_CHANGE_STYLES["-"], stretch.old.start, stretch.old.stop)
            added.stylize(_CHANGE_STYLES["+"], stretch.new.start, stretch.new.stop)


def _folded(console: Console, number: str, sign: str, row: Text) -> Iterator[Text]:
    room = max(console.width - len(number) - 3, 10)
    for index, part in enumerate(row.wrap(console, room, no_wrap=False, overflow="fold", justify="default")):
        part.rstrip()
        if sign == " ":
            part.stylize("dim")
        gutter = f"{'↳' if console.encoding.startswith('utf') else '>':>{len(number)}}" if index else number
        yield Text.assemble((gutter, "dim"), " ", (sign, _SIGN_STYLES[sign]), " ", part)
