"""Asks the engine about one document: its findings, and its text after some of their fixes."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlift.errors import FileError, UsageError
from torchlift.lsp.differences import shared_ends
from torchlift.lsp.documents import Document
from torchlift.lsp.projects import Buffers, Projects, Snapshot
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.source.lines import split_lines


@dataclass(frozen=True)
class Checked:
    document: Document
    #: None where nothing can be fixed: the text does not parse, or the file is not checked.
    snapshot: Snapshot | None = None
    findings: Sequence[Diagnostic] = ()
    errors: Sequence[FileError] = ()
    unchecked_because: str = ""


def rewritten(document: Document, snapshot: Snapshot, policy: Policy) -> FileResult:
    return rewrite(snapshot.project, [document.path], snapshot.rules, policy)[document.path]


class Checker:
    """For one thread only."""

    def __init__(self) -> None:
        self.projects = Projects()
        #: The last check of each document whose text parsed.
        self._parsed: dict[str, Checked] = {}

    def forget(self, uri: str) -> None:
        self._parsed.pop(uri, None)

    def check(self, document: Document, buffers: Buffers, folders: Sequence[Path]) -> Checked:
        try:
            snapshot = self.projects.snapshot(document.path, {**buffers, document.path: document.text}, folders)
            if snapshot is None:
                return Checked(document, unchecked_because="this file is excluded, ignored by git, or installed")
            return self._check(document, snapshot)
        except UsageError as error:
            cause = str(error)
        except Exception as error:  # the next edit may well get past it
            logging.getLogger(__name__).exception("checking %s failed", document.path)
            cause = f"torchlift failed with {error!r}; please report this"
        return _failed(document, cause)

    def _check(self, document: Document, snapshot: Snapshot) -> Checked:
        earlier = self._parsed.get(document.uri)
        if earlier is not None and earlier.snapshot is snapshot:
            return replace(earlier, document=document)
        try:
            snapshot.project.load(document.path)
        except FileError as error:
            if earlier is None:
                return _failed(document, error.cause, error.line)
            cause = f"line {error.line or 1} is {error.cause}"
            return Checked(document, findings=_still_standing(earlier, document), unchecked_because=cause)
        result = rewritten(document, snapshot, Policy())
        checked = self._parsed[document.uri] = Checked(document, snapshot, result.remaining, result.errors)
        return checked


def _failed(document: Document, cause: str, line: int | None = None) -> Checked:
    return Checked(document, errors=[FileError(document.path, f"not checked: {cause}", line)], unchecked_because=cause)


def _still_standing(earlier: Checked, document: Document) -> list[Diagnostic]:
    """The findings above and below what is being typed, so that they do not flicker while the text is broken."""
    old, new = split_lines(earlier.document.text), split_lines(document.text)
    above, below = shared_ends(old, new)
    shift = len(new) - len(old)
    return [
        *(each for each in earlier.findings if each.end[0] <= above),
        *(
            replace(each, start=(each.start[0] + shift, each.start[1]), end=(each.end[0] + shift, each.end[1]))
            for each in earlier.findings
            if each.start[0] > len(old) - below
        ),
    ]
