"""The code that reads what a changed statement leaves behind, and so would notice another type."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from torchlift.analysis.syntax.flow import bindings_of, loads_of
from torchlift.analysis.syntax.tree import block_of, contains, find, same_tree
from torchlift.verify.changes.units import Hunk, Unit, header


def outside_uses(statements: Sequence[ast.stmt]) -> list[ast.Name]:
    """The other reads of the variables that these statements set, or put something into."""
    bindings = (binding for statement in statements for binding in _written_bindings(statement))
    loads = dict.fromkeys(load for binding in bindings for load in loads_of(binding))
    return [load for load in loads if not any(contains(statement, load) for statement in statements)]


def with_its_uses(unit: Unit, hunk: Hunk) -> Hunk | None:
    """The hunk and what follows it, up to the last use. None unless its block holds all the uses, in both versions."""
    if hunk.is_header or not hunk.old or not hunk.new:
        return None
    old, new = _rest_of_block(hunk.old), _rest_of_block(hunk.new)
    needed = _statements_needed(hunk.old, old), _statements_needed(hunk.new, new)
    if needed[0] is None or needed[1] is None:
        return None
    for old_count, new_count in _matching_ends(unit, old, new):
        if old_count >= needed[0] and new_count >= needed[1]:
            return Hunk(old[:old_count], new[:new_count])
    return None


def _written_bindings(statement: ast.stmt) -> Iterator[ast.AST]:
    yield from (name for name in find(statement, ast.Name) if isinstance(name.ctx, ast.Store))
    holders = [each.value for each in find(statement, ast.Subscript) if isinstance(each.ctx, ast.Store)]
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(receiver))):
            holders.append(receiver)
    for holder in holders:
        if isinstance(holder, ast.Name):
            yield from (each for each in bindings_of(holder) if not isinstance(each, ast.alias))


def _rest_of_block(statements: list[ast.stmt]) -> list[ast.stmt]:
    block = block_of(statements[0])
    return block[block.index(statements[0]) :]


def _statements_needed(own: list[ast.stmt], rest: list[ast.stmt]) -> int | None:
    needed = rest.index(own[-1]) + 1
    for use in outside_uses(own):
        holder = next((each for each in rest if contains(each, use)), None)
        if holder is None:
            return None
        needed = max(needed, rest.index(holder) + 1)
    return needed


def _matching_ends(unit: Unit, old: list[ast.stmt], new: list[ast.stmt]) -> Iterator[tuple[int, int]]:
    """After how many statements of each version the two are at the same point."""
    before = after = 0
    while before < len(old) and after < len(new):
        starts = old[before], new[after]
        hunk = next((each for each in unit.hunks if starts[0] in each.old[:1] or starts[1] in each.new[:1]), None)
        if hunk is not None:
            before = old.index(hunk.old[-1]) + 1 if hunk.old else before
            after = new.index(hunk.new[-1]) + 1 if hunk.new else after
        elif same_tree(header(starts[0]), header(starts[1])):  # what changed inside it is a hunk of its own
            before, after = before + 1, after + 1
        else:
            return
        yield before, after
