"""Refuses a fix that would repeat, drop or reorder an operand with side effects."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from torchlift.analysis.infer.purity import is_pure, is_pure_call
from torchlift.analysis.libraries import vocabulary as words
from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.tree import children, contains, last_name, position
from torchlift.rewrite.changes import CannotFix, Change, Code


def check_effects(names: Names, changes: Sequence[Change]) -> None:
    ordered = sorted(changes, key=lambda change: (position(change.nodes[0]), not change.inserts))
    kept = [node for change in ordered for node in operands(change.code)]
    for change in ordered:
        if change.inserts:
            continue
        inside = [node for node in kept if any(contains(target, node) for target in change.nodes)]
        own = [node for node in operands(change.code) if node in inside and isinstance(node, ast.expr | ast.keyword)]
        impure = [node for node in own if not is_pure(names, node)]
        if len(set(impure)) != len(impure):
            raise CannotFix("it would evaluate an operand with side effects twice")
        if isinstance(change.nodes[0], ast.expr):
            active = [node for node in dict.fromkeys(own) if not isinstance(node, ast.Constant)]
            for index, first in enumerate(active):
                if any(position(first) > position(b) and (first in impure or b in impure) for b in active[index:]):
                    raise CannotFix("it would reorder operands with side effects")
            _check_dropped(names, change.nodes[0], inside)


def operands(code: Code) -> Iterator[ast.AST]:
    """The source nodes in a template, as often as it has them, in the order written."""
    for name in re.findall(r"\$(\w+)", code.template):
        hole = code.holes[name]
        for item in [hole] if isinstance(hole, ast.AST | Code) else hole:
            yield from operands(item) if isinstance(item, Code) else [item]


def _check_dropped(names: Names, target: ast.AST, kept: list[ast.AST]) -> None:
    """A rule answers for the calls that it takes apart, and for a chain of tensor methods; not for the others."""
    pending = [target]
    while pending:
        node = pending.pop()
        if node in kept:
            continue
        if isinstance(node, ast.Call) and node is not target and not is_pure_call(names, node):
            name = last_name(node.func) or ""
            is_understood = words.is_in_place(name) or name.endswith(("Tensor", "Variable"))
            if not is_understood and not any(contains(node, operand) for operand in kept):
                raise CannotFix("it would drop a call that may have side effects")
        pending += children(node)
