"""Tells the verifier, which knows no rule, what it needs to know about fixes. For `migrate` and review alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.rewrite.rules import FixClass
from torchlift.verify import FunctionKey, Intent, OldRule, Repairs, Verifier, unit_at
from torchlift.workspace import Workspace


def function_of(fix: Diagnostic, original: Project) -> FunctionKey:
    return fix.path, unit_at(original.load(fix.path), fix.origin[0])


def new_texts(files: Mapping[Path, FileResult]) -> dict[Path, str]:
    return {path: file.text for path, file in files.items() if file.is_changed}


def repairs_among(fixes: Iterable[Diagnostic]) -> Repairs:
    repairs: dict[Path, dict[int, frozenset[Intent | OldRule]]] = {}
    stated = (each for each in fixes if each.fix_class is FixClass.REPAIR or each.restores)
    for fix in (each for each in stated if not each.is_for_python2):
        lines = repairs.setdefault(fix.path, {})
        for line in range(fix.origin[0], fix.origin[0] + fix.end[0] - fix.start[0] + 1):
            lines[line] = lines.get(line, frozenset()) | _meaning_of(fix)
    return repairs


def _meaning_of(fix: Diagnostic) -> set[Intent | OldRule]:
    meaning: set[Intent | OldRule] = {OldRule[fix.restores.name]} if fix.restores else set()
    if fix.fix_class is not FixClass.REPAIR:
        return meaning
    if fix.restores:
        meaning.add(Intent.OLD_RULE)
    if fix.reference:
        meaning.add(Intent[fix.reference.name])
    return meaning or {Intent.UNSTATED}


def record_for_findings(verifier: Verifier, workspace: Workspace) -> None:
    """Runs the user's commands until they have shown the functions that have findings. Raises UsageError."""
    # With the safe fixes, a command gets past what only raises today. An old PyTorch needs the old code.
    classes = frozenset(() if verifier.options.old_python else [FixClass.SAFE])
    files = workspace.rewrite(Policy(classes), verifier.options.jobs)
    verifier.record(Project(workspace.sources, new_texts(files)), with_findings(files, Project(workspace.sources)))


def with_findings(files: Mapping[Path, FileResult], original: Project) -> set[FunctionKey]:
    return {function_of(each, original) for file in files.values() for each in (*file.applied, *file.remaining)}
