"""A branch that only writes into a module's tensors: compiled, it always runs, and is then undone unless it was due."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlift.api import Code, Context, Kind, code, dotted, find, last_name, vocabulary
from torchlift_codemods._shared import all_arguments
from torchlift_codemods.graph._arms import Arms, is_read_later, stored_names
from torchlift_codemods.graph._conditions import reads_tensor
from torchlift_codemods.graph._gradients import carries_gradient
from torchlift_codemods.graph._syntax import builtin, operation
from torchlift_codemods.graph._where import Unfit

_TEMPLATE = """if torch.compiler.is_compiling():
    # A graph cannot branch, so this always runs, and is undone unless it was due.
    {due} = $due
    {earlier} = [({each}, {each}.detach().clone()) for {each} in ($state,)]
    $steps
    for {each}, {value} in {earlier}:
        {each}.data.copy_(torch.where({due}, {each}.data, {value}))
elif $test:
    $body"""
_WRITES = vocabulary.words("copy_ fill_ zero_ add_ sub_ mul_ div_ lerp_ clamp_")
_CALLS_DEEP = 2


def undone_unless_due(branch: ast.If, due: Code, context: Context) -> Code | None:
    arms = Arms([branch], branch.body, [])
    if branch.orelse or any(is_read_later(each, arms, context) for each in stored_names(branch.body)):
        return None
    if any(find(branch, ast.Return)) or not context.is_pure(branch.test):
        return None
    try:
        state = list(dict.fromkeys(_written(branch.body, context, _CALLS_DEEP)))
    except Unfit:
        return None
    names = {"due": "is_due", "earlier": "earlier", "each": "tensor", "value": "value"}
    template = _TEMPLATE.format(**{key: context.unused_name([name], branch) for key, name in names.items()})
    # One by one, which leaves the comments between them to the arm that stays.
    steps = {f"step{index}": [each] for index, each in enumerate(branch.body)}
    template = template.replace("$steps", "\n    ".join(f"${name}" for name in steps))
    tensors = [code(each) for each in state]
    return code(template, due=due, state=tensors, test=branch.test, body=branch.body, **steps) if state else None


def _written(statements: list[ast.stmt], context: Context, depth: int) -> Iterator[str]:
    """The attributes whose tensors these write into. Raises Unfit if they do anything else, or may raise."""
    for statement in statements:
        match statement:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.Return(None):
                pass
            case ast.With([ast.withitem(ast.Call(manager))], body) if last_name(manager) == "no_grad":
                yield from _written(body, context, depth)
            case ast.If(test, body, otherwise) if not reads_tensor(test, context):
                _check_total(test, context)
                yield from _written([*body, *otherwise], context, depth)
            case ast.Assign([ast.Name() | ast.Tuple() as target], value):
                if not all(map(context.is_local, getattr(target, "elts", [target]))):
                    raise Unfit
                _check_total(value, context)
            case ast.Assign([ast.Subscript(target, index)], value):
                yield _state(target, [index, value], context)
            case ast.AugAssign(target, _, value):
                yield _state(target, [value], context)
            case ast.Expr(ast.Call(ast.Attribute(target, method)) as call) if method in _WRITES:
                yield _state(target, [*call.args, *(each.value for each in call.keywords)], context)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("self"))) as call) if depth and (
                callee := context.callee(call)
            ):
                for given in all_arguments(call):
                    _check_total(given, context)
                yield from _written(callee.body, context, depth - 1)
            case _:
                raise Unfit


def _state(target: ast.expr, operands: list[ast.expr], context: Context) -> str:
    is_detached = last_name(target) == "data" or context.is_without_grad(target)
    tensor = target.value if isinstance(target, ast.Attribute) and target.attr == "data" else target
    name = dotted(tensor) or ""
    is_tensor = tensor is not target or context.value(tensor).probably(Kind.TENSOR)
    if not name.startswith("self.") or not is_tensor:
        raise Unfit
    for each in operands:
        _check_total(each, context)
        if not is_detached and carries_gradient(each, context):  # the tensor would join a graph, which stays
            raise Unfit
    return name


def _check_total(root: ast.AST, context: Context) -> None:
    for call in find(root, ast.Call):
        found = operation(call, context)
        if not (found.name in vocabulary.TOTAL if found else builtin(call, context) == "len"):
            raise Unfit
    indices = (each.slice for each in find(root, ast.Subscript))
    if any(context.value(each).may_be(Kind.TENSOR) for each in indices):
        raise Unfit
