"""Work that comes before a branch, and that only one arm uses.

Compiled, `torch.cond` sends zeros back through it where that arm is not taken, and 0 * inf is NaN. So the test is made
first, and the operands of such work are replaced where its result will be dropped.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from torchlift.api import (
    Change,
    Code,
    Context,
    block_of,
    code,
    contains,
    find,
    function_of,
    move_before,
    position,
    remove,
    statement_of,
)
from torchlift_codemods.graph._arms import Arms, simple_steps, stored_names
from torchlift_codemods.graph._gradients import (
    gradient_sources,
    guarded,
    is_exposed,
    singular_operands,
    unshared_sources,
    upstream,
)
from torchlift_codemods.graph._where import Poisoned, guards_callers_work, tests_finiteness


@dataclass(frozen=True)
class Exposed:
    operand: ast.expr
    harmless: str
    #: Whether it is the first arm that uses the result.
    is_chosen: bool


def check_guardable(test: ast.expr, arms: Arms, context: Context) -> None:
    """Raises Poisoned where the test shows that something has gone wrong already, we cannot tell where."""
    first, second = (_values(arm, arms, context) for arm in (arms.chosen, arms.other))
    unshared = unshared_sources(first, second, context)
    if guards_callers_work(test, first, unshared, context):
        raise Poisoned
    if tests_finiteness(test):
        own = set(stored_names(arms.whole))
        outside = [
            {text for text, each in gradient_sources(values, context).items() if not _is_set_by(each, own, context)}
            for values in (first, second)
        ]
        if outside[0] != outside[1]:
            raise Poisoned


def _is_set_by(source: ast.expr, targets: set[ast.Name], context: Context) -> bool:
    return isinstance(source, ast.Name) and set(context.bindings(source)) <= targets


def exposed_before(arms: Arms, context: Context) -> list[Exposed]:
    found = []
    first, second = (gradient_sources(_values(arm, arms, context), context) for arm in (arms.chosen, arms.other))
    used_anyway = _read_afterwards(arms)
    for is_chosen, own, other in ((True, first, second), (False, second, first)):
        behind = upstream(own, {*other, *used_anyway}, context)
        earlier = (each for each in behind if not any(contains(statement, each) for statement in arms.whole))
        operands = (pair for each in earlier for pair in singular_operands(each, context))
        found += [Exposed(*pair, is_chosen) for pair in operands if is_exposed(pair[0], context)]
    return list(dict.fromkeys(found))


def _values(arm: list[ast.stmt], arms: Arms, context: Context) -> list[ast.expr]:
    """With the earlier value of each variable that only the other arm assigns."""
    assigned = {each.id for each in stored_names(arm)}
    kept = (context.value_before(each) for each in stored_names(arms.whole) if each.id not in assigned)
    return [*filter(None, (getattr(each, "value", None) for each in simple_steps(arm))), *filter(None, kept)]


def _read_afterwards(arms: Arms) -> set[str]:
    last = arms.whole[-1]
    names = find(function_of(last) or last, ast.Name)
    later = {each.id for each in names if position(each) > position(last) and not contains(last, each)}
    return later - {each.id for each in stored_names(arms.whole)}


def tested_first(
    branch: ast.If, arms: Arms, exposed: list[Exposed], name: str, test: Code, context: Context
) -> list[Change]:
    """Sets `name` to the test ahead of the exposed operands, and guards those. Raises Poisoned."""
    block = block_of(branch)
    before = block[: block.index(branch)]
    holders = [statement_of(each.operand) for each in exposed]
    if not all(each in before for each in holders) or not context.is_pure(branch.test):
        raise Poisoned
    between = [_plain_assignment(each, context) for each in before[min(map(before.index, holders)) :]]
    for each, holder in zip(exposed, holders, strict=True):
        _check_only_used_in(arms.chosen if each.is_chosen else arms.other, holder, between, context)
    moved = _needed_by(branch.test, between)
    lead = "$moved\n" if moved else ""
    return [
        move_before(between[0], f"{lead}{name} = $test", test=test, **({"moved": moved} if moved else {})),
        *map(remove, moved),
        *(guarded(each.operand, each.harmless, code(name), each.is_chosen) for each in exposed),
    ]


def _plain_assignment(statement: ast.stmt, context: Context) -> ast.Assign:
    match statement:
        case ast.Assign([ast.Name() as target], value) if context.is_local(target) and context.is_pure(value):
            return statement
    raise Poisoned


def _check_only_used_in(arm: list[ast.stmt], holder: ast.stmt, between: list[ast.Assign], context: Context) -> None:
    """Nothing else may see that the result has changed, and least of all the test."""
    affected = [each for each in between if each is holder]
    for assignment in affected:
        for reader in context.readers(assignment.targets[0]) or ():
            user = next((each for each in between if contains(each, reader)), None)
            if position(reader) < position(assignment.targets[0]) or user is assignment:  # in the next round of a loop
                raise Poisoned
            if user is None and not any(contains(each, reader) for each in arm):
                raise Poisoned
            if user is not None and user not in affected:
                affected.append(user)


def _needed_by(test: ast.expr, between: list[ast.Assign]) -> list[ast.stmt]:
    """The assignments that must move up with the test."""
    needed, moved = set(_names(test)), []
    set_by_moved: set[str] = set()
    for assignment in reversed(between):
        target = ast.unparse(assignment.targets[0])
        if target in needed:
            moved.append(assignment)
            needed.update(_names(assignment.value))
            set_by_moved.add(target)
        elif not set_by_moved.isdisjoint(_names(assignment)):  # it needs the value from before
            raise Poisoned
    if between[0] in moved:
        raise Poisoned
    return [*reversed(moved)]


def _names(node: ast.AST) -> Iterator[str]:
    return (each.id for each in find(node, ast.Name))
