"""Limits how deeply one rule's findings nest in a statement, as in `Variable(Variable(...))`.

Each level takes a round of its own to fix, and each finding follows its value through all the levels above it.
"""

from __future__ import annotations

import ast
from dataclasses import replace
from itertools import takewhile

from torchlift.analysis.syntax.tree import parent, statement_of, within_statement
from torchlift.rewrite.rules import Finding

MAX_NESTED_FINDINGS = 20


class Nests:
    """One rule's findings in one file. Outer nodes must come first."""

    def __init__(self) -> None:
        self.found: dict[ast.AST, Finding] = {}
        #: How many findings are at or around a node.
        self._depths: dict[ast.AST | None, int] = {}
        self._too_deep: set[ast.stmt] = set()

    def has_room_for(self, node: ast.AST) -> bool:
        unknown = list(takewhile(lambda above: above not in self._depths, within_statement(node)))
        depth = self._depths.get(parent(unknown[-1] if unknown else node), 0)
        for above in reversed(unknown):
            depth = self._depths[above] = depth + (above in self.found)
        if depth < MAX_NESTED_FINDINGS:
            return True
        self._too_deep.add(statement_of(node))
        return False

    def findings(self) -> dict[ast.AST, Finding]:
        """Those in a statement that is too deep have no fix."""
        return {node: _manual(each) if self._is_too_deep(node) else each for node, each in self.found.items()}

    def _is_too_deep(self, node: ast.AST) -> bool:
        return bool(self._too_deep) and not isinstance(node, ast.Module) and statement_of(node) in self._too_deep


def _manual(finding: Finding) -> Finding:
    why = f"more than {MAX_NESTED_FINDINGS} of these are nested here, so split the statement first"
    return replace(finding, message=f"{finding.message}; {why}", fix=None, fallback=None)
