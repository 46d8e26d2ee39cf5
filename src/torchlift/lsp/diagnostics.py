"""Findings as the editor underlines them."""

from __future__ import annotations

from lsprotocol import types

from torchlift.errors import FileError
from torchlift.lsp.checking import Checked
from torchlift.lsp.documents import Document
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import Severity

SOURCE = "torchlift"
_SEVERITIES = {
    Severity.WRONG_RESULT: types.DiagnosticSeverity.Error,
    Severity.CRASH: types.DiagnosticSeverity.Error,
    Severity.GRAPH_BREAK: types.DiagnosticSeverity.Warning,
    Severity.STYLE: types.DiagnosticSeverity.Information,
}


def diagnostics(checked: Checked) -> list[types.Diagnostic]:
    document = checked.document
    return [
        *(_failure(document, error) for error in checked.errors),
        *(diagnostic(document, finding) for finding in checked.findings),
    ]


def diagnostic(document: Document, finding: Diagnostic) -> types.Diagnostic:
    extent = underlined(document, finding)
    return types.Diagnostic(extent, finding.message, _SEVERITIES[finding.severity], finding.rule, source=SOURCE)


def underlined(document: Document, finding: Diagnostic) -> types.Range:
    """Only the first line: a finding may be a whole branch or class, with others inside it."""
    line = finding.start[0]
    end = document.position(*finding.end) if finding.end[0] == line else document.line_end(line)
    return types.Range(document.position(*finding.start), end)


def _failure(document: Document, error: FileError) -> types.Diagnostic:
    line = min(error.line or 1, len(document.lines.starts))
    extent = types.Range(document.position(line, 1), document.line_end(line))
    return types.Diagnostic(extent, error.cause, types.DiagnosticSeverity.Warning, source=SOURCE)
