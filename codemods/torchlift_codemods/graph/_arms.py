"""A branch in one shape, however it is written: `if`, an early return, or a conditional expression."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from torchlift.api import Context, block_of, contains, dotted, find, literal

#: Each arm of an `elif` chain holds all the later ones, so reading them all takes quadratic time.
_MAX_NESTED_STEPS = 64


@dataclass(frozen=True)
class Arms:
    #: The statements that the rewrite takes the place of.
    whole: list[ast.stmt]
    chosen: list[ast.stmt]
    other: list[ast.stmt]

    @property
    def returns(self) -> bool:
        return isinstance(self.chosen[-1], ast.Return)


def arms_of(branch: ast.If, *, may_nest: bool = False) -> Arms | None:
    """None unless both arms run straight through, and either both return a value or neither does.

    With `may_nest`, they may hold tests and loops of their own, which do not leave the arm.
    """
    arms = Arms([branch], branch.body, branch.orelse)
    if arms.returns and not branch.orelse:
        block = block_of(branch)
        rest = block[block.index(branch) + 1 :]
        arms = Arms([branch, *rest], branch.body, rest)
    ends = [arm[-1] for arm in (arms.chosen, arms.other) if arm and isinstance(arm[-1], ast.Return)]
    steps = [each for each in (*arms.chosen, *arms.other) if each not in ends]
    steps = list(islice(simple_steps(steps), _MAX_NESTED_STEPS + 1)) if may_nest else steps
    if may_nest and len(steps) > _MAX_NESTED_STEPS:
        return None
    is_straight = all(isinstance(each, ast.Assign | ast.AugAssign | ast.Expr) for each in steps)
    has_one_target = all(len(each.targets) == 1 for each in steps if isinstance(each, ast.Assign))
    gives_values = len(ends) in (0, 2) and all(each.value is not None for each in ends)
    return arms if is_straight and has_one_target and gives_values else None


def simple_steps(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """All but the tests and loops themselves, and the checks."""
    pending = statements[::-1]
    while pending:
        each = pending.pop()
        if isinstance(each, ast.If | ast.For):
            pending += reversed([*each.body, *each.orelse])
        elif not isinstance(each, ast.Raise | ast.Assert):
            yield each


def guarded_steps(branch: ast.If) -> Arms | None:
    """A branch with one arm, in which statements run straight through or stand under further tests."""

    def is_step(each: ast.stmt) -> bool:
        if isinstance(each, ast.If):
            return all(map(is_step, (*each.body, *each.orelse)))
        return isinstance(each, ast.AugAssign | ast.Expr) or (isinstance(each, ast.Assign) and len(each.targets) == 1)

    return Arms([branch], branch.body, []) if not branch.orelse and is_step(branch) else None


def is_read_later(target: ast.Name, arms: Arms, context: Context) -> bool:
    """Whether what is assigned here can be read outside its own arm, or by a later run of the branch."""
    arm = next(each for each in (arms.chosen, arms.other) if any(contains(statement, target) for statement in each))
    return not context.is_local(target) or any(
        not any(contains(statement, reader) for statement in arm) or reader.lineno <= target.lineno
        for reader in context.readers(target) or ()
    )


def stored_names(arm: list[ast.stmt]) -> list[ast.Name]:
    return [name for statement in arm for name in find(statement, ast.Name) if isinstance(name.ctx, ast.Store)]


def is_number(node: ast.expr) -> bool:
    return type(literal(node)) in (int, float)


def condition_name(test: ast.expr, place: ast.stmt, context: Context) -> str:
    """A name for the test that says what it tests, where that can be told."""
    preferred = ["condition"]
    match test:
        case ast.Compare(left, [operator], [ast.Constant(0)]) if type(operator) in _AGAINST_ZERO:
            subject = (dotted(left) or "").rpartition(".")[2]
            preferred.insert(0, "_".join(filter(None, [subject, "is", _AGAINST_ZERO[type(operator)]])))
    # Two branches may be rewritten in one round; each sets its name just before it reads it.
    return context.unused_name(preferred, place)


_AGAINST_ZERO: dict[type, str] = {ast.Gt: "positive", ast.Eq: "zero", ast.Lt: "negative", ast.NotEq: "nonzero"}
