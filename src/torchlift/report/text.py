"""Findings for a person to read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchlift.report.outcome import Outcome
from torchlift.rewrite.rules import FixClass

NOTHING_CHECKED = "No file was checked."
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_SEVERITY_STYLES = ("red", "red", "yellow", "")


@dataclass(frozen=True)
class Line:
    """Never markup: the text may come from the user's files."""

    raw: str = ""
    style: str = ""
    #: To be copied into a shell, so it is never wrapped.
    is_command: bool = False

    @property
    def text(self) -> str:
        return _CONTROL.sub(lambda match: repr(match.group())[1:-1], self.raw)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}{'es' if noun.endswith('x') else 's'}"


def aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def error_lines(outcome: Outcome) -> list[Line]:
    warnings = [Line(f"warning: {place}: {message}", "yellow") for place, message in outcome.warnings]
    return [*warnings, *(Line(f"error: {outcome.error_place(each)}: {each.cause}", "red") for each in outcome.errors)]


def concise_lines(outcome: Outcome) -> Iterator[Line]:
    """In the order of the files, as an editor's error list wants them."""
    for each in sorted(outcome.remaining, key=lambda each: (each.path, each.origin)):
        yield Line(f"{outcome.place_of(each)}:{outcome.position(each)[1]}: {each.rule} {each.message}")


def check_lines(outcome: Outcome) -> Iterator[Line]:
    findings = outcome.remaining
    for each in findings:
        tags = f"[{each.severity.label}, {each.fix_class.value}]"
        yield Line(
            f"{outcome.place_of(each)}:{outcome.position(each)[1]}: {each.rule} {tags} {each.message}",
            _SEVERITY_STYLES[each.severity],
        )
    if not findings:
        checked = outcome.checked
        yield Line(f"Nothing found in {counted(checked, 'file')}.", "green") if checked else Line(NOTHING_CHECKED)
        return
    classes = Counter(each.fix_class for each in findings)
    ways = {
        FixClass.SAFE: "safe (fix)",
        FixClass.UNSAFE: "unsafe (migrate, or fix --unsafe)",
        FixClass.REPAIR: "to repair (--repair)",
        FixClass.MANUAL: "manual",
    }
    split = ", ".join(f"{classes[kind]} {way}" for kind, way in ways.items() if classes[kind])
    yield Line()
    yield Line(f"{counted(len(findings), 'finding')}: {split}.", "bold")
