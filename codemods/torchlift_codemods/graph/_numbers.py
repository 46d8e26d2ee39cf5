"""Whether a tensor can stand in for a Python number, judged by what is done with the number."""

from __future__ import annotations

import ast

from torchlift.api import Change, Context, Kind, call_taking, function_of, parent, replace, vocabulary
from torchlift_codemods.graph._conditions import is_tensor, tensor_behind
from torchlift_codemods.graph._syntax import builtin, operation

#: Functions of `math` that are also methods of a tensor, and give a float.
MATH = vocabulary.words("sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf")
_TAKE_EITHER = vocabulary.ARITHMETIC - {"maximum", "minimum"} | vocabulary.COMPARISONS
_TAKE_EITHER |= vocabulary.words("masked_fill fill where lerp")


class Needed(Exception):
    """Something needs the number itself."""


def adaptations(node: ast.AST, context: Context) -> list[Change] | None:
    """The changes with which all that uses this number takes a 0-dim tensor. None if it cannot, or it gets away.

    `node` is an expression, or a stored name.
    """
    changes: list[Change] = []
    pending, seen = [node], {node}
    try:
        for current in pending:
            fresh = [each for each in _next(current, context, changes) if each not in seen]
            seen.update(fresh)
            pending += fresh
    except Needed:
        return None
    return changes


def math_function(node: ast.AST | None, context: Context) -> str | None:
    name = context.resolve(node.func) or "" if isinstance(node, ast.Call) and len(node.args) == 1 else ""
    return name[len("math.") :] if name.startswith("math.") and name[len("math.") :] in MATH else None


def _next(node: ast.AST, context: Context, changes: list[Change]) -> list[ast.AST]:
    """The expressions that are numbers because this one is."""
    above = parent(node)
    if isinstance(getattr(node, "ctx", None), ast.Store):
        readers = context.readers(node) if isinstance(node, ast.Name) and context.is_local(node) else None
        if readers is None or any(function_of(each) is not function_of(node) for each in readers):
            raise Needed
        return [*readers]
    match above:
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
            return _combined(above, right if left is node else left, context)
        case ast.AugAssign(target):
            return _combined(target, target, context)
        case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Not()) | ast.BoolOp():
            return [above]
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
            return _combined(above, right if left is node else left, context)
        case ast.If() | ast.Assert() | ast.IfExp() if above.test is node:
            return []
        case ast.IfExp():
            return [above]
        case ast.Assign([ast.Subscript(container)]) if above.value is node and is_tensor(container, context):
            return []
        case ast.Assign([ast.Name() as target]):
            return [target]
    return _passed(node, context, changes)


def _combined(result: ast.expr, other: ast.expr, context: Context) -> list[ast.AST]:
    value = context.value(other)
    if value.may_be(Kind.ARRAY | Kind.SEQUENCE | Kind.STRING | Kind.SIZE):
        raise Needed
    return [] if value.probably(Kind.TENSOR) else [result]


def _passed(node: ast.AST, context: Context, changes: list[Change]) -> list[ast.AST]:
    taker = call_taking(node)
    if taker is None or not isinstance(node, ast.expr):
        raise Needed
    call, name = taker[0], builtin(taker[0], context)
    found = operation(call, context)
    if (
        found
        and found.name.rstrip("_") in _TAKE_EITHER
        and found.first is not node
        and taker[1] not in ("alpha", "value")
    ):
        return []
    if method := math_function(call, context):
        changes.append(replace(call, f"$x.{method}()", x=node))
    elif name == "float":
        changes.append(replace(call, "$x" if context.value(node).is_floating else "$x.float()", x=node))
    elif name in ("max", "min") and len(call.args) == 2 and not call.keywords:
        other = call.args[1] if call.args[0] is node else call.args[0]
        if tensor_behind(other, context) or not context.value(other).probably(Kind.NUMBER):
            raise Needed
        changes.append(replace(call, f"$x.clamp({'min' if name == 'max' else 'max'}=$limit)", x=node, limit=other))
    elif name != "abs":
        raise Needed
    return [call]
