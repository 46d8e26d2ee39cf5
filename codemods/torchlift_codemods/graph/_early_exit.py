"""A loop that stops once a tensor says so. Compiled, every round runs, and those after the last are dropped."""

from __future__ import annotations

import ast

from torchlift.api import (
    Change,
    Code,
    Context,
    Kind,
    contains,
    find,
    insert_before,
    keyword,
    parent,
    replace,
    vocabulary,
)
from torchlift_codemods.graph._arms import stored_names
from torchlift_codemods.graph._gradients import carries_gradient, singular_operands
from torchlift_codemods.graph._syntax import builtin, operation

_TEMPLATE = """if torch.compiler.is_compiling():
    # A graph cannot stop early, so the later rounds run and are dropped.
    if {kept} is not None:
        {restore}
    {kept} = {state}
    {done} = {done} | $due
elif $test:
    break"""
_PURE = vocabulary.OPERATIONS - vocabulary.RANDOM - {"backward"}
_CALLS_DEEP = 2


def dropping_later_rounds(branch: ast.If, due: Code, context: Context) -> list[Change] | None:
    loop = parent(branch)
    if not isinstance(loop, ast.For) or loop.orelse or loop.body[-1] is not branch or not context.is_pure(branch.test):
        return None
    if branch.orelse or [type(each) for each in branch.body] != [ast.Break] or builtin(loop.iter, context) != "range":
        return None
    steps = [each for each in loop.body[:-1] if not _is_idle_counter(each, context)]
    if not all(_only_sets_names(each, context, _CALLS_DEEP) for each in steps) or _is_index_read_later(loop, context):
        return None
    carried = [each for each in stored_names(steps) if _outlasts_round(each, loop, context)]
    if not carried or any(context.value(each).may_be(~(Kind.TENSOR | Kind.UNKNOWN)) for each in carried):
        return None
    if _may_poison(steps, context):
        return None
    done, kept, pair = (context.unused_name([each], loop) for each in ("is_done", "kept", "pair"))
    names = list(dict.fromkeys(each.id for each in carried))
    listed = ", ".join(names)
    if names[1:]:
        state, restore = (
            f"({listed})",
            f"{listed} = [torch.where({done}, *{pair}) for {pair} in zip({kept}, ({listed}))]",
        )
    else:
        state, restore = listed, f"{listed} = torch.where({done}, {kept}, {listed})"
    template = _TEMPLATE.format(done=done, kept=kept, state=state, restore=restore)
    return [insert_before(loop, f"{done}, {kept} = False, None"), replace(branch, template, due=due, test=branch.test)]


def _is_idle_counter(statement: ast.stmt, context: Context) -> bool:
    """It counts the rounds, and nothing reads it."""
    match statement:
        case ast.AugAssign(ast.Name() as counter, ast.Add(), ast.Constant(1)) if context.is_local(counter):
            before = context.value_before(counter)
            is_number = before is not None and context.value(before).only(Kind.NUMBER)
            return is_number and all(each is counter for each in context.readers(counter) or ())
    return False


def _is_index_read_later(loop: ast.For, context: Context) -> bool:
    return any(not contains(loop, each) for each in context.readers(loop.target) or ())


def _only_sets_names(statement: ast.stmt, context: Context, depth: int) -> bool:
    """A write in place would also change what was kept."""
    match statement:
        case ast.Expr(ast.Constant()):
            return True
        case ast.Assign(targets, value):
            names = (each for target in targets for each in getattr(target, "elts", [target]))
            return all(map(context.is_local, names)) and _has_no_effect(value, context, depth)
        case ast.Return(ast.expr() as value) if depth < _CALLS_DEEP:
            return _has_no_effect(value, context, depth)
    return False


def _has_no_effect(node: ast.AST, context: Context, depth: int) -> bool:
    """As `context.is_pure`, but it also looks into the project's functions."""
    if context.is_pure(node):
        return True
    if isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await):
        return False
    if isinstance(node, ast.Call):
        if callee := context.callee(node):
            if not depth or not all(_only_sets_names(each, context, depth - 1) for each in callee.body):
                return False
        elif keyword(node, "out") or getattr(operation(node, context), "name", None) not in _PURE:
            return False
    return all(_has_no_effect(each, context, depth) for each in ast.iter_child_nodes(node))


def _outlasts_round(target: ast.Name, loop: ast.For, context: Context) -> bool:
    assignment = next(each for each in loop.body if contains(each, target))
    later = loop.body[loop.body.index(assignment) + 1 :]
    readers = context.readers(target) or ()
    return any(not any(contains(step, reader) for step in later) for reader in readers)


def _may_poison(steps: list[ast.stmt], context: Context) -> bool:
    """A round after the last may divide by a residual of zero. It is sent zeros, and 0 * inf is NaN."""
    changing = {each.id for each in stored_names(steps)}
    operands = (operand for step in steps for operand, _ in singular_operands(step, context))
    return any(
        carries_gradient(each, context) and any(name.id in changing for name in find(each, ast.Name))
        for each in operands
    )
