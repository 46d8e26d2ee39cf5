"""Workflow commands, which GitHub Actions shows as annotations."""

from __future__ import annotations

from torchlift.report.annotations import Annotation, annotate, repository_top
from torchlift.report.outcome import Outcome
from torchlift.report.text import Line

_IN_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_IN_PROPERTY = {**_IN_MESSAGE, ":": "%3A", ",": "%2C"}


def github_report(outcome: Outcome) -> str:
    return "".join(f"{_command(each)}\n" for each in annotate(outcome, repository_top(outcome)))


def _command(annotation: Annotation) -> str:
    finding, path = annotation.finding, annotation.path.as_posix()
    title = (
        f"torchlift {finding.rule} [{finding.severity.label}, {finding.fix_class.value}]" if finding else "torchlift"
    )
    properties: dict[str, object] = {"title": title, "file": path, "line": annotation.line}
    if annotation.extent:
        column, end_line, end_column = annotation.extent
        # GitHub takes columns only within one line.
        is_one_line = end_line == annotation.line
        properties |= {"col": column, "endColumn": end_column} if is_one_line else {"endLine": end_line}
    listed = ",".join(f"{name}={_escaped(str(value), _IN_PROPERTY)}" for name, value in properties.items() if value)
    # The job's log shows the message alone, so it names the place too.
    message = path + f":{annotation.line}" * bool(annotation.line) + f": {annotation.message}"
    return (
        f"::{'notice' if annotation.level == 'note' else annotation.level} {listed}::{_escaped(message, _IN_MESSAGE)}"
    )


def _escaped(text: str, escapes: dict[str, str]) -> str:
    return Line("".join(escapes.get(character, character) for character in text)).text
