"""Whether a tensor can stand in for a Python number, judged by what is done with the number."""

from __future__ import annotations

import ast
import struct
from dataclasses import dataclass, field

from torchlift.api import Change, Context, Kind, call_taking, function_of, literal, parent, replace, vocabulary
from torchlift_codemods.graph._conditions import fits_every_dtype, is_tensor, tensor_behind
from torchlift_codemods.graph._syntax import builtin, operation

#: Functions of `math` that are also methods of a tensor, and give a float.
MATH = vocabulary.words("sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf")
_TAKE_EITHER = vocabulary.ARITHMETIC - {"maximum", "minimum"} | vocabulary.COMPARISONS
_TAKE_EITHER |= vocabulary.words("masked_fill fill where lerp")

#: A total that hundreds of branches add to is not followed from each of them.
_MAX_READERS = 50


class Needed(Exception):
    """Something needs the number itself."""


@dataclass
class Adapted:
    """What is done with a number, and how to do it with a 0-dim tensor."""

    changes: list[Change] = field(default_factory=list)
    #: Each expression that is combined with a tensor or stored in one, and that tensor.
    partners: dict[ast.AST, ast.expr] = field(default_factory=dict)
    #: The results of Python's arithmetic on it, which has the range of an int and the precision of a double.
    computed: list[ast.expr] = field(default_factory=list)
    #: Whether it decides a branch or a check.
    steers: bool = False


def adaptations(node: ast.AST, context: Context) -> Adapted | None:
    """None if something that uses this number cannot take a tensor, or it gets away.

    `node` is an expression, or a stored name.
    """
    adapted = Adapted()
    pending, seen = [node], {node}
    try:
        for current in pending:
            fresh = [each for each in _next(current, context, adapted) if each not in seen]
            seen.update(fresh)
            pending += fresh
    except Needed:
        return None
    return adapted


def fits_float32(node: ast.expr, context: Context) -> bool:
    """Whether a number is the same as a tensor of its own, which is int64 or float32."""
    number = literal(node)
    if isinstance(number, float):
        return abs(number) < 1e38 and struct.unpack("f", struct.pack("f", number)) == (number,)
    return context.value(node).is_int


def math_function(node: ast.AST | None, context: Context) -> str | None:
    name = context.resolve(node.func) or "" if isinstance(node, ast.Call) and len(node.args) == 1 else ""
    return name[len("math.") :] if name.startswith("math.") and name[len("math.") :] in MATH else None


def _next(node: ast.AST, context: Context, adapted: Adapted) -> list[ast.AST]:
    """The expressions that are numbers because this one is."""
    above = parent(node)
    if isinstance(getattr(node, "ctx", None), ast.Store):
        readers = context.readers(node, _MAX_READERS) if isinstance(node, ast.Name) and context.is_local(node) else None
        if readers is None:
            raise Needed
        if any(function_of(each) is not function_of(node) for each in readers):
            raise Needed
        return [*readers]
    match above:
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
            return _combined(node, above, right if left is node else left, context, adapted)
        case ast.AugAssign(target):
            return _combined(node, target, target, context, adapted)
        case ast.UnaryOp(ast.USub()):
            adapted.computed.append(above)
            return [above]
        case ast.UnaryOp(ast.UAdd() | ast.Not()) | ast.BoolOp():
            return [above]
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
            other = right if left is node else left
            return [above] if fits_every_dtype(other) else _combined(node, above, other, context, adapted)
        case ast.If() | ast.Assert() | ast.IfExp() if above.test is node:
            adapted.steers = True
            return []
        case ast.IfExp():
            return [above]
        case ast.Assign([ast.Subscript(container)]) if above.value is node and is_tensor(container, context):
            adapted.partners[node] = container
            return []
        case ast.Assign([ast.Name() as target]):
            return [target]
    return _passed(node, context, adapted)


def _combined(node: ast.AST, result: ast.expr, other: ast.expr, context: Context, adapted: Adapted) -> list[ast.AST]:
    value = context.value(other)
    if value.may_be(Kind.ARRAY | Kind.SEQUENCE | Kind.STRING | Kind.SIZE):
        raise Needed
    if value.probably(Kind.TENSOR):
        adapted.partners[node] = other
        return []
    adapted.computed.append(result)
    return [result]


def _passed(node: ast.AST, context: Context, adapted: Adapted) -> list[ast.AST]:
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
        adapted.partners[node] = next(each for each in found.operands[int(found.name == "where") :] if each is not node)
        return []
    changes = adapted.changes
    if name != "float" or not context.value(node).is_floating:
        adapted.computed.append(call)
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
