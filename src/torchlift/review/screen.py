"""What the review prints, and the answers that it reads."""

from __future__ import annotations

import sys
from collections.abc import Iterable

import click
from rich.console import Console
from rich.text import Text

from torchlift.report.diff import changed_parts
from torchlift.report.places import place_in
from torchlift.report.text import Line
from torchlift.review.hunks import diff_rows
from torchlift.review.offers import Offer
from torchlift.rewrite.rules import FixClass

_CLASSES = {
    FixClass.SAFE: ("green", "keeps what the code means"),
    FixClass.UNSAFE: ("yellow", "right on the evidence, but not proven; v runs it"),
    FixClass.REPAIR: ("red", "changes results on purpose; v shows how"),
}
_WIDEST = 120


class Screen:
    """Nothing that it prints is read as markup."""

    def __init__(self) -> None:
        self.console = Console(file=sys.stdout, highlight=False, markup=False, emoji=False)

    def offer(self, offer: Offer, number: int, total: int) -> None:
        fix, console = offer.fix, self.console
        colour, meaning = _CLASSES[fix.fix_class]
        place = place_in(fix.path, offer.before[fix.path], fix.start[0])
        console.print()
        console.print(Text(("─" if console.encoding.startswith("utf") else "-") * min(console.width, _WIDEST), "dim"))
        self.say([Line(f"{number} of {total}  {place}  {fix.rule}", "bold")])
        self.say([Line(f"{fix.severity.label}: {fix.message}")])
        if offer.is_second_choice:
            self.say([Line("This is the rule's other fix for what you just declined.")])
        self.say(
            [Line(f"{fix.fix_class.value}: {meaning}", colour), *[Line(f"note: {fix.note}", colour)] * bool(fix.note)]
        )
        for cell, before, after in changed_parts(fix.path, offer.before[fix.path], offer.texts[fix.path]):
            console.print()
            self.say([Line(f"cell {cell}", "cyan")] * (cell is not None))
            for row in diff_rows(console, before, after):
                console.print(row, soft_wrap=True)
        console.print()

    def say(self, lines: Iterable[Line]) -> None:
        """A long line goes on below, indented."""
        for line in lines:
            words = line.text.lstrip(" ")
            indent = line.text.removesuffix(words)
            text, room = Text(words, line.style), max(min(self.console.width, _WIDEST) - len(indent) - 2, 10)
            fits = line.is_command or text.cell_len <= room + 2
            for index, part in enumerate([text] if fits else text.wrap(self.console, room)):
                part.rstrip()
                self.console.print(Text(indent + "  " * bool(index)) + part, soft_wrap=True)

    def ask(self, keys: str) -> str | None:
        """One key from a terminal, or one line from a pipe. None when the input ends."""
        self.console.print(Text(f"Make this fix [{','.join(keys)}]? ", "bold blue"), end="", soft_wrap=True)
        answer = None
        try:
            answer = _read_key() if sys.stdin.isatty() else _read_line()
        finally:
            self.console.print(Text(Line(answer or "").text[:20]), soft_wrap=True)
        return answer


def _read_key() -> str | None:
    """Enter is skipped, for those who press it after a key."""
    try:
        while not (key := click.getchar().strip()):
            pass
    except EOFError:
        return None
    return key


def _read_line() -> str | None:
    lines = (line.decode(errors="replace").strip() for line in iter(sys.stdin.buffer.readline, b""))
    return next(filter(None, lines), None)
