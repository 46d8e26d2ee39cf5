"""Findings as the editor underlines them."""

from __future__ import annotations

from lsprotocol import types

from torchlift.errors import FileError
from torchlift.lsp.checking import Checked
from torchlift.lsp.documents import Document
from torchlift.rewrite.ignore_comments import unknown_names
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import Severity

SOURCE = "torchlift"
_SEVERITIES = {
    Severity.WRONG_RESULT: types.DiagnosticSeverity.Error,
    Severity.CRASH: types.DiagnosticSeverity.Error,
    Severity.GRAPH_BREAK: types.DiagnosticSeverity.Warning,
    Severity.STYLE: types.DiagnosticSeverity.Information,
}


def diagnostics(checked: Checked) -> dict[str, list[types.Diagnostic]]:
    """By the URI of each of the document's buffers."""
    document = checked.document
    found: dict[str, list[types.Diagnostic]] = {buffer.uri: [] for buffer in document.buffers}
    complaints = list(checked.errors)
    if checked.snapshot is not None:
        complaints += document.bad_cells
        complaints += [FileError(document.path, each.message, each.line) for each in unknown_names(document.text)]
    for error in complaints if found else ():
        buffer, line = document.buffer_line(error.line or 1, error.cell)
        extent = types.Range(buffer.position(line, 1), buffer.line_end(line))
        found[buffer.uri].append(types.Diagnostic(extent, error.cause, types.DiagnosticSeverity.Warning, source=SOURCE))
    for finding in checked.findings:
        buffer, _ = document.buffer_line(finding.start[0])
        found[buffer.uri].append(diagnostic(document, finding))
    return found


def diagnostic(document: Document, finding: Diagnostic) -> types.Diagnostic:
    _, extent = document.buffer_range(underlined(document, finding))
    return types.Diagnostic(extent, finding.message, _SEVERITIES[finding.severity], finding.rule, source=SOURCE)


def underlined(document: Document, finding: Diagnostic) -> types.Range:
    """Only the first line: a finding may be a whole branch or class, with others inside it."""
    line = finding.start[0]
    end = document.position(*finding.end) if finding.end[0] == line else document.line_end(line)
    return types.Range(document.position(*finding.start), end)
