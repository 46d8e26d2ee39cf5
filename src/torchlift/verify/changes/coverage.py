"""What must have run before a changed statement counts as executed."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.syntax.tree import (
    COMPREHENSIONS,
    FUNCTIONS,
    Module,
    ancestors,
    blocks,
    contains,
    find,
    function_of,
    last_name,
    line_range,
    parent,
    same_tree,
)
from torchlift.rewrite.edits import Edit, apply_edits
from torchlift.verify.changes.units import Hunk, differing_expressions, header

_LEAVES_NO_TRACE = (ast.Pass, ast.Global, ast.Nonlocal, ast.Try, ast.Raise)


@dataclass(frozen=True)
class Requirement:
    """One of these lines ran. A marked expression has a negative line of its own."""

    lines: Collection[int]
    #: The line to name if it did not.
    shown: int
    #: A flag that no input can set may keep it from running.
    is_for_gpu: bool = False


def requirements(hunk: Hunk) -> list[Requirement]:
    """For the new side, or for the old where statements were only removed."""
    statements = hunk.new or hunk.old
    if hunk.is_header and isinstance(statements[0], FUNCTIONS):
        return [Requirement(line_range(statements, False), statements[0].lineno)]
    if hunk.is_header or not hunk.new:
        needed = statements[:1]
    else:
        carried = [each for statement in hunk.old for each in find(statement, ast.stmt) if each is not statement]
        carried += hunk.old if any(blocks(each) for each in hunk.new) else []
        nested = (each for statement in statements for each in find(statement, ast.stmt))
        needed = [each for each in nested if each in statements or not _is_carried_over(each, carried)]
    found = [Requirement(line_range([each], bool(blocks(each))), each.lineno) for each in needed if _is_traced(each)]
    found = found or [Requirement(line_range(statements, False), statements[0].lineno)]
    return found + [Requirement([_mark(node)], node.lineno) for node in _marked(hunk, is_old=False)]


def _is_carried_over(statement: ast.stmt, earlier: list[ast.stmt]) -> bool:
    """Whether it is sure to mean what it did. Moved into another function, it may not reach the same variables."""
    twins, home = [each for each in earlier if same_tree(statement, each)], function_of(statement)
    if not twins or home is None or any(getattr(function_of(each), "name", "") == home.name for each in twins):
        return bool(twins)
    outer = function_of(home)
    outside = {each.id for each in find(outer, ast.Name) if not contains(home, each)} if outer else set()
    outside |= {each.arg for each in find(outer.args, ast.arg)} if outer else set()
    stored = {each.id for each in find(statement, ast.Name) if isinstance(each.ctx, ast.Store)}
    hidden = (stored & outside) - {each.arg for each in find(home.args, ast.arg)}
    return parent(statement) is not home and not hidden


def removals(hunk: Hunk) -> list[Requirement]:
    """What must have run in the old version: each statement and arm that the new one no longer has."""
    kept = [each for statement in hunk.new for each in find(statement, ast.stmt)]
    nested = [] if hunk.is_header else [each for statement in hunk.old for each in find(statement, ast.stmt)]
    still_raises = any(isinstance(each, ast.Raise) for each in kept)
    gone = [
        each
        for each in nested
        if (_is_traced(each) or (isinstance(each, ast.Raise) and not still_raises))
        and not any(same_tree(each, other) for other in kept)
    ]
    found = [Requirement(line_range([each], bool(blocks(each))), each.lineno, is_for_gpu(each)) for each in gone]
    return found + [Requirement([_mark(arm)], arm.lineno, is_for_gpu(arm)) for arm in _own_arms(hunk, is_old=True)]


def is_for_gpu(node: ast.AST) -> bool:
    """Whether it is a simple statement, or an expression, that makes or moves something there."""
    return not blocks(node) and any(each.attr == "cuda" for each in find(node, ast.Attribute))


def turns_elsewhere(hunk: Hunk) -> bool:
    """Whether a test has other comparisons or limits. A run can pass it without coming near the place that moved."""
    tests = [each.test for each in (*hunk.old, *hunk.new) if hunk.is_header and isinstance(each, ast.If | ast.While)]
    return len(tests) == 2 and _logic(tests[0]) != _logic(tests[1])


def _logic(test: ast.expr) -> list[object]:
    nodes = list(ast.walk(test))
    operators = [type(each) for each in nodes if isinstance(each, ast.cmpop | ast.boolop | ast.operator)]
    constants = [each for each in nodes if isinstance(each, ast.Constant)]
    return [*operators, *(each.value for each in constants if not isinstance(parent(each), ast.Subscript))]


def conditional_changes(hunk: Hunk) -> list[ast.expr]:
    """Changed expressions that their statement may run without evaluating."""
    if len(hunk.old) != 1 or len(hunk.new) != 1:
        return []
    sides = [header(side[0]) if hunk.is_header else side[0] for side in (hunk.old, hunk.new)]
    return [new for _, new in differing_expressions(*sides) or () if _is_conditional(new)]


def marking_edits(module: Module, hunks: Iterable[Hunk], *, is_old: bool = False) -> list[Edit]:
    return _marking(module, [node for hunk in hunks for node in _marked(hunk, is_old=is_old)])


def with_arms_marked(source: str, other: str) -> tuple[str, list[Requirement]]:
    """A fragment in which each arm that its other version lacks tells when it runs; and their marks."""
    module = Module(Path(), source)
    arms = _arms_not_in([module.tree], [Module(Path(), other).tree])
    marks = [Requirement([_mark(arm)], arm.lineno, is_for_gpu(arm)) for arm in arms]
    return apply_edits(source, _marking(module, arms)), marks


def _marking(module: Module, nodes: Iterable[ast.expr]) -> list[Edit]:
    """One insertion for each place, where nested expressions start or end together."""
    inserted: dict[int, str] = defaultdict(str)
    longest_first = sorted(dict.fromkeys(nodes), key=lambda node: -module.span(node)[1])
    for node in longest_first:
        start, end = module.span(node)
        inserted[start] += f"(__reached__({_mark(node)}) or ("
        inserted[end] += "))"
    return [Edit(offset, offset, text) for offset, text in inserted.items()]


def _marked(hunk: Hunk, *, is_old: bool) -> list[ast.expr]:
    changed = [] if is_old else conditional_changes(hunk)
    return list(dict.fromkeys([*changed, *_own_arms(hunk, is_old=is_old)]))


def _own_arms(hunk: Hunk, *, is_old: bool) -> list[ast.expr]:
    old, new = ([*_header_nodes(side[0])] if hunk.is_header else list(side) for side in (hunk.old, hunk.new))
    return _arms_not_in(old, new) if is_old else _arms_not_in(new, old)


def _header_nodes(statement: ast.stmt) -> list[ast.AST]:
    parts = (each for part in header(statement) for each in (part if isinstance(part, list) else [part]))
    return [each for each in parts if isinstance(each, ast.AST)]


def _arms_not_in(nodes: Sequence[ast.AST], others: Sequence[ast.AST]) -> list[ast.expr]:
    shared = _arms(others)
    return [arm for arm in _arms(nodes) if not any(same_tree(arm, each) for each in shared)]


def _arms(nodes: Sequence[ast.AST]) -> list[ast.expr]:
    choices = [each for node in nodes for each in find(node, ast.IfExp)]
    chains = [each for node in nodes for each in find(node, ast.BoolOp)]
    arms = [*(arm for each in choices for arm in (each.body, each.orelse)), *(v for c in chains for v in c.values[1:])]
    return [arm for arm in arms if _is_conditional(arm) and not _is_compiled_arm(arm)]


def _is_compiled_arm(arm: ast.expr) -> bool:
    """Compiling is what tests it."""
    for node in (arm, *ancestors(arm)):
        match parent(node):
            case ast.IfExp(ast.Call(test), body) if body is node and last_name(test) == "is_compiling":
                return True
    return False


def _mark(node: ast.expr) -> int:
    """By its start and its end, since nested expressions may share either."""
    return -(node.lineno * 1_000_000 + node.col_offset % 1000 * 1000 + (node.end_col_offset or 0) % 1000)


def _is_traced(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not is_text and not isinstance(statement, _LEAVES_NO_TRACE) and not is_only_compiled(statement)


def is_only_compiled(statement: ast.stmt) -> bool:
    """Whether it stands under `if is_compiling():`, so that compiling is what tests it."""
    for node in (statement, *ancestors(statement)):
        match parent(node):
            case ast.If(ast.Call(test), body) if node in body and last_name(test) == "is_compiling":
                return True
    return False


def _is_conditional(node: ast.expr) -> bool:
    below: ast.AST = node
    found = False
    for above in ancestors(node):
        if isinstance(above, ast.JoinedStr) or isinstance(getattr(node, "ctx", None), ast.Store):
            return False
        if isinstance(above, ast.stmt):
            return found
        found |= isinstance(above, ast.IfExp) and below is not above.test
        found |= isinstance(above, ast.BoolOp) and below is not above.values[0]
        found |= isinstance(above, (ast.Lambda, *COMPREHENSIONS)) and not isinstance(below, ast.comprehension)
        below = above
    return found
