"""NumPy's elementwise functions, spelled for tensors and for tensors and arrays alike."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import Enum, auto

from torchlift.api import Change, Code, Context, Kind, Value, code, literal, replace, vocabulary
from torchlift_codemods._shared import is_sure
from torchlift_codemods.graph._conditions import fits_every_dtype
from torchlift_codemods.graph._dtypes import dtype_of
from torchlift_codemods.numpy._operands import has_shared_methods, is_tensor, numpy_name

RENAMED = {"absolute": "abs", "fabs": "abs", "negative": "neg"}
_SHARED = {"abs": "abs($x)", "sqrt": "$x ** 0.5", "square": "$x ** 2", "neg": "-$x"}
_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_BINARY = {*_OPERATORS, "maximum", "minimum", "logical_and", "logical_or"}


class Agreement(Enum):
    """Where torch gives what NumPy gives, on the tensors that NumPy takes today."""

    ALWAYS = auto()
    #: NumPy makes float64 of int64 and float16 of uint8, where torch makes float32 of both.
    FOR_FLOATS = auto()
    #: NumPy's booleans come back as uint8.
    AS_A_MASK = auto()
    #: The two promote mixed dtypes differently.
    FOR_ONE_DTYPE = auto()
    #: The sign of NaN is NaN for NumPy, and 0 for torch.
    FOR_NUMBERS = auto()


def agreement(call: ast.Call, operand: ast.expr, context: Context) -> Agreement:
    name, value = numpy_name(call, context) or "", context.value(operand)
    if name in vocabulary.COMPARISONS or name.startswith("logical"):
        return Agreement.AS_A_MASK
    if name == "sign" and not value.is_discrete:
        return Agreement.FOR_NUMBERS
    makes_floats = name in vocabulary.FLOAT_ELEMENTWISE or name in ("fabs", "divide")
    others = [*call.args, *(each.value for each in call.keywords)] if name in _BINARY or name == "clip" else []
    for other in (each for each in others if each is not operand and literal(each) is not None):
        if context.value(other).only(Kind.NUMBER):
            makes_floats |= not context.value(other).is_discrete
            # NumPy clips to a bound that a small integer cannot hold, where torch raises or wraps it.
            makes_floats |= name == "clip" and not fits_every_dtype(other) and value.dtype not in ("int32", "int64")
        elif name == "clip" and not context.value(other).may_be(Kind.TENSOR):
            makes_floats = True
        elif dtype_of(other, context).settled(frozenset()) != dtype_of(operand, context).settled(frozenset()):
            return Agreement.FOR_ONE_DTYPE
    is_converted = value.dtype in ("int32", "int64") and name in vocabulary.FLOAT_ELEMENTWISE - _BINARY - {"reciprocal"}
    is_settled = is_sure(value) and (value.is_floating or (is_converted and is_tensor(value)))
    return Agreement.FOR_FLOATS if makes_floats and not is_settled else Agreement.ALWAYS


def tensor_operand(call: ast.Call, context: Context) -> ast.expr | None:
    """The argument that makes this a call on a tensor."""
    name = numpy_name(call, context)
    if (name not in vocabulary.NUMPY_ELEMENTWISE and (name != "where" or len(call.args) != 3)) or not call.args:
        return None
    candidates = call.args[:2] if name in _BINARY else call.args[:1]
    return next((each for each in candidates if context.value(each).may_be(Kind.TENSOR)), None)


def elementwise(call: ast.Call, context: Context) -> Code | None:
    """None where there is no spelling for every kind that the operand may be."""
    operand = tensor_operand(call, context)
    if operand is None or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    name = numpy_name(call, context) or ""
    name, value = RENAMED.get(name, name), context.value(operand)
    is_shared = not is_tensor(value)
    if is_shared and not has_shared_methods(value):
        return None
    if name == "clip":
        return clipped(call, "clip" if is_shared else "clamp", operand, context)
    others = [context.value(each) for each in call.args if each is not operand]
    if call.keywords or any(other.may_be(Kind.SEQUENCE) or other.only(Kind.ARRAY) for other in others):
        return None
    if name == "where":
        return None if is_shared else code("torch.where($given)", given=call.args)
    if name in _BINARY:
        return _binary(call, name, operand, others[0], is_shared) if len(others) == 1 else None
    if others:
        return None
    if is_shared:
        return code(_SHARED[name], x=operand) if name in _SHARED else None
    if value.dtype == "bool" and name in ("abs", "square"):
        return code("$x", x=operand)
    if name in vocabulary.FLOAT_ELEMENTWISE and value.is_integral:
        return code(f"$x.double().{name}()", x=operand)
    return code(f"$x.{name}()", x=operand)


def inner_changes(node: ast.expr, context: Context, works_today: bool) -> Iterator[Change]:
    """Converts the elementwise calls that compute this operand; in working code, those that give the same."""
    pending = [node]
    while pending:
        current = pending.pop()
        if isinstance(current, ast.Call) and (spelled := elementwise(current, context)):
            operand = tensor_operand(current, context)
            if not works_today or (operand and agreement(current, operand, context) is Agreement.ALWAYS):
                yield replace(current, spelled)
            pending += current.args
        elif isinstance(current, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Subscript):
            pending += [each for each in ast.iter_child_nodes(current) if isinstance(each, ast.expr)]


def clipped(call: ast.Call, method: str, x: ast.expr | Code, context: Context) -> Code | None:
    given = context.bind(call, "a", "a_min", "a_max") or context.bind(call, "a", "min", "max")
    if given is None:
        return None
    bounds = {key[-3:]: node for key, node in given.items() if key != "a" and literal(node) is not None}
    values = [context.value(node) for node in bounds.values()]
    # torch takes two numbers or two tensors, not one of each.
    if (
        not values
        or any(value.may_be(Kind.ARRAY | Kind.SEQUENCE) for value in values)
        or len({v.may_be(Kind.TENSOR) for v in values}) > 1
    ):
        return None
    places = "$min, $max" if len(bounds) == 2 else ", ".join(f"{name}=${name}" for name in bounds)
    return code(f"$x.{method}({places})", x=x, **bounds)


def _binary(call: ast.Call, name: str, operand: ast.expr, other: Value, is_shared: bool) -> Code | None:
    first, second = call.args
    if name in _OPERATORS:
        return code(f"$a {_OPERATORS[name]} $b", a=first, b=second)
    if not is_shared and other.is_tensor:
        return code(f"torch.{name}($a, $b)", a=first, b=second)
    if name.startswith("logical") or (is_shared and not other.only(Kind.NUMBER)):
        return None
    bound = "min" if name == "maximum" else "max"
    return code(
        f"$x.{'clip' if is_shared else 'clamp'}({bound}=$v)", x=operand, v=second if operand is first else first
    )
