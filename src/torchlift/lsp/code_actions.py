"""The code actions on offer at a place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from lsprotocol import types

from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.lsp.checking import Checked
from torchlift.lsp.diagnostics import diagnostic
from torchlift.lsp.documents import Document
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import FixClass
from torchlift.verify import unit_at

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = "source.fixAll.torchlift"
VERIFY_COMMAND = "torchlift.verify"
_VERBS = {FixClass.SAFE: "Fix", FixClass.UNSAFE: "Unsafe fix for", FixClass.REPAIR: "Repair"}
_QUOTED_CHARACTERS = 40
CodeActionOrCommand = types.CodeAction | types.Command


class Action(Enum):
    FIX = "fix"
    FIX_ALL = "fix-all"
    IGNORE = "ignore"


def code_actions(
    checked: Checked, selection: types.Range, context: types.CodeActionContext
) -> Iterator[CodeActionOrCommand]:
    """Without their edits, which cost passes of the engine; editors ask at every move of the cursor."""
    if checked.snapshot is None:
        return
    document = checked.document
    here = _findings_at(checked, selection)
    if _is_wanted(QUICK_FIX, context.only):
        yield from (_quick_fix(document, each) for each in here if each.fix_class is not FixClass.MANUAL)
        # One comment serves every finding of a rule on its line.
        for each in {(each.rule, each.start[0]): each for each in here}.values():
            _, line = document.buffer_line(each.start[0])
            yield _action(document, f"Ignore {each.rule} on line {line}", Action.IGNORE, each)
    # A finding of another class may still have a safe fix to fall back on.
    candidates = {FixClass.SAFE} if not context.only else set(_VERBS)
    if _is_wanted(FIX_ALL, context.only) and any(each.fix_class in candidates for each in checked.findings):
        yield _action(document, "Make all of torchlift's safe fixes in this file", Action.FIX_ALL)
    # It runs code, so it has no kind by which an editor could choose it on saving.
    if not context.only and (here or context.trigger_kind is not types.CodeActionTriggerKind.Automatic):
        name = unit_at(checked.snapshot.project.load(document.path), selection.start.line + 1)
        title = f"Verify {'the top-level code' if name == TOP_LEVEL else name} by running it"
        buffer, line = document.buffer_line(selection.start.line + 1)
        yield types.Command(title, VERIFY_COMMAND, arguments=[buffer.uri, line - 1])


def _findings_at(checked: Checked, selection: types.Range) -> list[Diagnostic]:
    """Those on the selected lines, the ones under the cursor first, and outer before inner as in the engine."""
    start, end = checked.document.place(selection.start), checked.document.place(selection.end)
    on_lines = [each for each in checked.findings if each.start[0] <= end[0] and start[0] <= each.end[0]]
    return sorted(on_lines, key=lambda each: not each.start <= start <= each.end)


def _is_wanted(kind: str, only: Sequence[str] | None) -> bool:
    return not only or any(f"{kind}.".startswith(each + ".") for each in only)


def _quick_fix(document: Document, finding: Diagnostic) -> types.CodeAction:
    (line, column), (last_line, last_column) = finding.start, finding.end
    code = document.lines.line_text(line)[column - 1 : last_column - 1 if last_line == line else None]
    quoted = code if len(code) <= _QUOTED_CHARACTERS else f"{code[: _QUOTED_CHARACTERS - 3]}..."
    title = f"{_VERBS[finding.fix_class]} `{quoted}` ({finding.rule})"
    if finding.group:
        title += ", with the fixes that belong to it in any file"
    if finding.fix_class is not FixClass.SAFE and finding.note:
        title += f": {finding.note}"
    action = _action(document, title, Action.FIX, finding)
    # An editor's "auto fix" takes a preferred action without showing it.
    action.is_preferred = finding.fix_class is FixClass.SAFE
    return action


def _action(document: Document, title: str, action: Action, finding: Diagnostic | None = None) -> types.CodeAction:
    data: dict[str, Any] = {"action": action.value, "uri": document.uri, "version": document.version}
    if finding is None:
        return types.CodeAction(title, FIX_ALL, data=data)
    data |= {"finding": list(finding.key[1:]), "class": finding.fix_class.value}
    return types.CodeAction(title, QUICK_FIX, [diagnostic(document, finding)], data=data)
