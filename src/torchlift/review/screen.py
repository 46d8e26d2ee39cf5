"""What the review prints, and the answers that it reads."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator

import click
from rich.console import Console
from rich.text import Text

from torchlift.report.diff import changed_parts
from torchlift.report.places import place_in, shown_path
from torchlift.report.text import Line, counted
from torchlift.review.diff_view import diff_rows
from torchlift.review.offers import Offer
from torchlift.rewrite.results import Diagnostic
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
        console = self.console
        rule = "─" if console.encoding.startswith("utf") else "-"
        console.print()
        console.print(Text(rule * min(console.width, _WIDEST), "dim"))
        self.say(_heading(offer, f"{number} of {total}"))
        for path, text in offer.texts.items():
            for cell, before, after in changed_parts(path, offer.before[path], text):
                console.print()
                if len(offer.texts) > 1:
                    self.say([Line(shown_path(path), "cyan")])
                if cell is not None:
                    self.say([Line(f"cell {cell}", "cyan")])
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
                self.console.print(Text(f"{indent}  " if index else indent) + part, soft_wrap=True)

    def ask(self, keys: str) -> str | None:
        """One key from a terminal, or one line from a pipe. None when the input ends."""
        self.console.print(Text(f"Make this fix [{','.join(keys)}]? ", "bold blue"), end="", soft_wrap=True)
        answer = None
        try:
            answer = _read_key() if sys.stdin.isatty() else _read_line()
        finally:
            self.console.print(Text(Line(answer or "").text[:20]), soft_wrap=True)
        return answer


def _heading(offer: Offer, count: str) -> Iterator[Line]:
    def named(fix: Diagnostic) -> str:
        return f"{place_in(fix.path, offer.before[fix.path], fix.origin[0])}  {fix.rule}"

    first, *others = offer.fixes
    colour, meaning = _CLASSES[first.fix_class]
    yield Line(f"{count}  {named(first)}", "bold")
    yield Line(f"{first.severity.label}: {first.message}")
    if others:
        yield Line(f"It only works together with {counted(len(others), 'other fix')}, so your answer is for all:")
        yield from (Line(f"  {named(each)}") for each in others)
    if offer.is_second_choice:
        yield Line("This is the rule's other fix for what you just declined.")
    yield Line(f"{first.fix_class.value}: {meaning}", colour)
    for note in dict.fromkeys(each.note for each in offer.fixes if each.note):
        yield Line(f"note: {note}", colour)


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
