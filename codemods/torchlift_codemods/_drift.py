"""How a rule reports code that was written for an old behaviour of PyTorch."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from torchlift.api import (
    Change,
    Context,
    Drift,
    Finding,
    Fix,
    FixClass,
    Reference,
    Severity,
    Sighting,
    ancestors,
    find,
    last_name,
    parent,
    root_of,
    same_tree,
    vocabulary,
)

_OLD_IDIOMS = r"\bVariable\(|\bvolatile ?="


@dataclass(frozen=True)
class Restoration:
    """The changes that give one old behaviour back. With none, its findings are manual."""

    drift: Drift
    changes: Sequence[Change]
    #: What differs afterwards, or what the changes take for granted.
    note: str
    #: They give the old meaning on every input, and leave alone whatever runs today.
    is_exact: bool = False
    at: ast.AST | None = None
    #: How the result may differ from the old one.
    reference: Reference | None = None

    def finding(self, message: str, context: Context, *, raises: bool) -> Finding | None:
        return self.crash(message) if raises else self.silent(message, context)

    def crash(self, message: str) -> Finding:
        fix = Fix(self.changes, restores=self.drift) if self.is_exact and self.changes else self._repair()
        return Finding(message, Severity.CRASH, fix, at=self.at)

    def mistake(self, message: str) -> Finding:
        """For code that runs, and gives what nobody would ask for under any version."""
        return Finding(message, Severity.WRONG_RESULT, self._repair(), at=self.at)

    def silent(self, message: str, context: Context) -> Finding | None:
        """For code that runs, and whose meaning hangs on when it was written."""
        if context.predates(self.drift):
            return self.mistake(message)
        if context.from_torch is not None or not may_predate(self.drift, context):
            return None
        advice = "`--from-torch VERSION` says which meaning to keep"
        if context.required_torch is not None:
            version = ".".join(map(str, context.required_torch))
            advice = f"the project asks for {version}, so try `--from-torch {version}`"
        return Finding(f"{message}; {advice}", Severity.WRONG_RESULT, at=self.at)

    def _repair(self) -> Fix | None:
        fix = Fix(self.changes, FixClass.REPAIR, self.note, reference=self.reference, restores=self.drift)
        return fix if self.changes else None


def may_predate(drift: Drift, context: Context) -> bool:
    version = context.from_torch or context.required_torch
    return version < drift.since if version else context.project_has(_OLD_IDIOMS)


def seen_here_or_at_twin(node: ast.AST, drift: Drift, context: Context, *, is_loud: bool = False) -> Sighting | None:
    """A run reaches only some lines. What it saw also holds where the same is done to the same variables.

    `is_loud` says that a wrong guess would raise. Then variables that are assigned in the same words count too.
    """
    if not context.was_seen(drift):
        return None
    if sighting := context.seen(node, drift):
        return sighting
    if _is_told_apart(node):
        return None
    twins = (each for each in lookalikes(node) if _has_same_operands(node, each, is_loud, context))
    found = (context.seen(each, drift) for each in twins if not _is_told_apart(each))
    return next((each for each in found if each and not each.is_mixed), None)


def lookalikes(node: ast.AST) -> list[ast.AST]:
    """The other expressions in the file that are written as this one is."""
    root = root_of(node)
    return [each for each in find(root, type(node)) if each is not node and same_tree(each, node)]


def _is_told_apart(node: ast.AST) -> bool:
    """Whether a condition around it asks about one of its variables, as `if x.dim():` does."""
    names = {each.id for each in find(node, ast.Name)}
    tests = [each.test for each in ancestors(node) if isinstance(each, ast.If | ast.IfExp)]
    asked = (name for test in tests for name in find(test, ast.Name) if name.id in names)
    return any(_asks_for_form(each) for each in asked)


def _asks_for_form(name: ast.Name) -> bool:
    above = parent(name)
    if isinstance(above, ast.Call):
        return last_name(above.func) in ("isinstance", "type", "len", "is_tensor", "is_floating_point")
    return isinstance(above, ast.Attribute) and above.attr in vocabulary.METADATA


def _has_same_operands(first: ast.AST, second: ast.AST, by_words: bool, context: Context) -> bool:
    pairs = zip(find(first, ast.Name), find(second, ast.Name), strict=True)
    return all(_is_same(one, other, by_words, context) for one, other in pairs)


def _is_same(first: ast.Name, second: ast.Name, by_words: bool, context: Context) -> bool:
    if set(context.bindings(first)) == set(context.bindings(second)):
        return True
    if first.id == "self":
        owners = [[each for each in ancestors(name) if isinstance(each, ast.ClassDef)] for name in (first, second)]
        return owners[0] == owners[1]
    made = context.definition(first) if by_words else None
    return made is not None and same_tree(made, context.definition(second))
