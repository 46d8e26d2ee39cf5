"""Scalar tensors in what is written as JSON."""

from __future__ import annotations

import ast

from torchlift.api import (
    Context,
    Drift,
    Finding,
    Kind,
    contains,
    is_unpacking,
    keyword,
    last_name,
    method_call,
    parent,
    replace,
)
from torchlift_codemods._drift import Restoration, seen_here_or_at_twin
from torchlift_codemods._shared import with_argument
from torchlift_codemods.legacy._scalars import is_scalar_tensor

_MESSAGE = "JSON cannot hold a tensor; before PyTorch 0.4 this was a Python number"
_PLAIN = Kind.NUMBER | Kind.STRING | Kind.NONE


def dumped_tensors(call: ast.Call, context: Context) -> Finding | None:
    if context.resolve(call.func) not in ("json.dump", "json.dumps") or not call.args or is_unpacking(call):
        return None
    sighting = seen_here_or_at_twin(call, Drift.NUMBER_IN_JSON, context)
    if keyword(call, "default") or keyword(call, "cls"):
        return None
    leaves = {each: context.value(each) for each in _leaves(call.args[0], context)}
    doubtful = {each: value for each, value in leaves.items() if not value.only(_PLAIN) and not _is_item(each)}
    scalars = [each for each, value in doubtful.items() if is_scalar_tensor(value, context)]
    wanted = [*doubtful] if sighting else scalars
    if not wanted and (not sighting or all(contains(call, each) for each in leaves)):
        return None
    # What is only written out can be converted where it stands. Anything else may have other readers.
    if wanted and all(each in scalars and leaves[each].is_tensor and contains(call, each) for each in wanted):
        changes = [replace(each, "$x.item()", x=each) for each in scalars]
        is_exact = all(leaves[each].is_proven for each in scalars)
    else:
        changes, is_exact = [with_argument(call, "default=lambda tensor: tensor.item()")], True
    return Restoration(Drift.NUMBER_IN_JSON, changes, "rests on what this project's calls pass", is_exact).crash(
        _MESSAGE
    )


def _is_item(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in ("item", "tolist")


def _leaves(node: ast.expr, context: Context, depth: int = 6) -> list[ast.expr]:
    inner = _contents(node, context) if depth else None
    return [node] if inner is None else [leaf for each in inner for leaf in _leaves(each, context, depth - 1)]


def _contents(node: ast.expr, context: Context) -> list[ast.expr] | None:
    """None unless it is a container whose making is in sight."""
    match node:
        case ast.Dict(_, items) | ast.List(items) | ast.Tuple(items):
            return items
        case ast.ListComp(item) | ast.DictComp(_, item):
            return [item]
        case ast.Call(ast.Name("dict"), [], keywords):
            return [each.value for each in keywords]
        case ast.Call() if callee := context.callee(node):
            last = callee.body[-1]
            result = last.value if isinstance(last, ast.Return) else None
            return [result] if result and context.value(node).only(Kind.MAPPING | Kind.SEQUENCE) else None
        case ast.Name() | ast.Attribute() if context.value(node).only(Kind.MAPPING | Kind.SEQUENCE):
            added = [each for mention in context.mentions(node) if (each := _added(mention))]
            made = context.definition(node)
            return [made, *added] if made else added or None
    return None


def _added(container: ast.expr) -> ast.expr | None:
    above = parent(container)
    if isinstance(above, ast.Subscript) and above.value is container:
        statement = parent(above)
        if isinstance(above.ctx, ast.Store):
            return statement.value if isinstance(statement, ast.Assign | ast.AugAssign) else None
        return _added(above)
    called = method_call(container)
    return called[1].args[0] if called and called[0] in ("append", "update", "extend") and called[1].args else None
