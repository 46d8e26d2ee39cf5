"""The edit that a code action makes, in one file or in several."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from lsprotocol import types

from torchlift.errors import FileError
from torchlift.lsp.checking import Checked, rewritten
from torchlift.lsp.code_actions import Action
from torchlift.lsp.differences import edits_between
from torchlift.lsp.documents import Document
from torchlift.lsp.projects import Snapshot
from torchlift.rewrite.edits import Edit
from torchlift.rewrite.groups import IncompleteGroup, risk
from torchlift.rewrite.ignore_comments import ignore_comment_edit
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.rewrite.rules import FixClass
from torchlift.source.cells import is_notebook
from torchlift.source.files import read

Edits = Mapping[Path, list[Edit]]


class NoEdit(Exception):
    """Says why an action that was on offer cannot be carried out."""


def workspace_edit(
    checked: Checked, data: dict[str, Any], open_documents: Iterable[Document], *, is_versioned: bool
) -> types.WorkspaceEdit:
    """`data` is that of an offer for this version of the document. Raises NoEdit."""
    own, snapshot = checked.document, checked.snapshot
    if snapshot is None:
        raise NoEdit("this file is no longer checked")
    documents = {each.path: each for each in (*open_documents, own)}
    changes = []
    for path, edits in _edits(checked, snapshot, data, documents.keys()).items():
        document = documents.get(path) or _unopened(path, snapshot, own.position_encoding)
        try:
            for buffer, text_edits in document.buffer_edits(edits):
                version = buffer.version if path in documents else None
                changes.append((types.OptionalVersionedTextDocumentIdentifier(buffer.uri, version), text_edits))
        except FileError as error:
            raise NoEdit(f"{path.name} is {error.cause}") from None
    if is_versioned:
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(*each) for each in changes])
    return types.WorkspaceEdit(changes={target.uri: edits for target, edits in changes})


def _unopened(path: Path, snapshot: Snapshot, position_encoding: str) -> Document:
    """It has no version by which the editor could refuse an outdated edit, so the disk is asked."""
    try:
        text = read(path).text
    except FileError as error:
        raise NoEdit(str(error)) from None
    if text != snapshot.project.text(path):
        raise NoEdit(f"{path.name} has changed on disk; try again")
    return Document(path.as_uri(), path, 0, text, position_encoding)


def _edits(checked: Checked, snapshot: Snapshot, data: dict[str, Any], opened: Collection[Path]) -> Edits:
    action = Action(data["action"])
    if action is Action.FIX_ALL:
        return _safe_fixes(checked.document, snapshot)
    finding = next((each for each in checked.findings if list(each.key[1:]) == data["finding"]), None)
    # The class is what the user agreed to, and a change in another file can alter it.
    if finding is None or finding.fix_class.value != data["class"]:
        raise NoEdit("this finding has changed since the action was offered")
    if action is Action.IGNORE:
        return _ignore_comment(finding, snapshot)
    return _group_fix(finding, snapshot, opened) if finding.group else _single_fix(checked.document, finding, snapshot)


def _safe_fixes(document: Document, snapshot: Snapshot) -> Edits:
    """Editors run this on saving, so it keeps to the one file, and leaves a group that reaches beyond it."""
    files = snapshot.groups.keep_whole(
        lambda policy: {document.path: rewritten(document, snapshot, policy)}, Policy(frozenset({FixClass.SAFE}))
    )
    return _as_edits(files.values())


def _ignore_comment(finding: Diagnostic, snapshot: Snapshot) -> Edits:
    edit = ignore_comment_edit(snapshot.project.load(finding.path), finding.key[2], finding.rule)
    if edit is None:
        raise NoEdit("no line of this statement can take a comment")
    return {finding.path: [edit]}


def _single_fix(document: Document, finding: Diagnostic, snapshot: Snapshot) -> Edits:
    result = rewritten(document, snapshot, Policy(granted=frozenset({finding.key})))
    if not result.is_changed:
        reasons = [error.cause for error in result.errors]
        reasons += [each.note for each in result.remaining if each.key == finding.key]
        raise NoEdit(f"{finding.rule}: {'; '.join(reasons)}")
    return _as_edits([result])


def _group_fix(finding: Diagnostic, snapshot: Snapshot, opened: Collection[Path]) -> Edits:
    def is_agreed(fix: Diagnostic) -> bool:
        return risk(fix.fix_class) <= risk(finding.fix_class)

    def may_change(path: Path) -> bool:
        return snapshot.is_checked(path) and (path in opened or not is_notebook(path))

    try:
        files = snapshot.groups.make(finding.group, [finding.path], may_change, is_agreed)
    except IncompleteGroup as refusal:
        raise NoEdit(f"{finding.rule}: {refusal}") from None
    return _as_edits(files.values())


def _as_edits(files: Iterable[FileResult]) -> Edits:
    return {file.path: list(edits_between(file.original, file.text)) for file in files}
