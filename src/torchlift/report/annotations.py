"""Findings as a code host wants them: by their path in the repository, and their line in the file as it is saved."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from torchlift.report.outcome import Outcome
from torchlift.report.places import Place
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import Severity
from torchlift.source import git
from torchlift.source.roots import real

#: In SARIF's words.
_LEVELS = {
    Severity.WRONG_RESULT: "error",
    Severity.CRASH: "error",
    Severity.GRAPH_BREAK: "warning",
    Severity.STYLE: "note",
}


@dataclass(frozen=True)
class Annotation:
    #: From the top of the repository, where the file is in it.
    path: Path
    message: str
    level: str = "error"
    line: int | None = None
    #: The start column, the end line and the column after the end. A notebook's JSON has no use for them.
    extent: tuple[int, int, int] | None = None
    #: None for a file that could not be used, and for a warning.
    finding: Diagnostic | None = None


def repository_top(outcome: Outcome) -> Path:
    return git.top_level(outcome.root) or Path.cwd().resolve()


def annotate(outcome: Outcome, top: Path) -> Iterator[Annotation]:
    """For an outcome in which nothing was fixed."""
    for error in outcome.errors:
        yield _annotation(outcome, top, outcome.error_place(error), error.cause, None)
    for place, message in outcome.warnings:
        yield replace(_annotation(outcome, top, place, message, None), level="warning")
    for each in outcome.remaining:
        yield _annotation(outcome, top, outcome.place_of(each), each.message, each)


def _annotation(outcome: Outcome, top: Path, place: Place, message: str, finding: Diagnostic | None) -> Annotation:
    path = real(place.path)
    path = path.relative_to(top) if path.is_relative_to(top) else path
    level = _LEVELS[finding.severity] if finding else "error"
    if place.cell and place.line and outcome.sources and (notebook := outcome.sources.file(place.path).notebook):
        line = notebook.saved_line(place.cell, place.line)
        return Annotation(path, f"cell {place.cell}, line {place.line}: {message}", level, line, None, finding)
    return Annotation(path, message, level, place.line, (finding.start[1], *finding.end) if finding else None, finding)
