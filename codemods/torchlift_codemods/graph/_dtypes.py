"""Which tensors an expression takes its dtype from, so that two can be compared where neither dtype is known."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from torchlift.api import Context, Kind, keyword, vocabulary
from torchlift_codemods._shared import is_sure
from torchlift_codemods.graph._shapes import identity
from torchlift_codemods.graph._syntax import Operation, operation

#: The dtype that a Python float takes beside the tensor `$x`. `torch.result_type` says the same, but breaks the graph.
FLOAT_BESIDE = "$x.dtype if $x.is_floating_point() else torch.float32"

_FLOATS = ("float16", "bfloat16", "float32", "float64")
#: These raise on integers.
_NEED_FLOATS = vocabulary.FLOAT_REDUCTIONS - {"logsumexp"} | {"softmax", "log_softmax"}
_WIDEN = vocabulary.words("sum nansum prod cumsum cumprod")
_AS_FIRST = vocabulary.PLAIN_ELEMENTWISE | vocabulary.RESHAPING | vocabulary.LIKE_FACTORIES | vocabulary.NEW_FACTORIES
_AS_FIRST |= vocabulary.words("detach clone contiguous cpu cuda flip masked_fill masked_select amax amin median")
_PROMOTE = vocabulary.ARITHMETIC | vocabulary.words("clamp clip clamp_min clamp_max")


@dataclass(frozen=True)
class Dtype:
    #: What is promoted together: tensors, and the names of dtypes that are known.
    sources: frozenset[str] = frozenset()
    #: The tensors on the way that are sure to be floating.
    floats: frozenset[str] = frozenset()
    #: Integers would become floats, as in `x / 2`.
    is_float_made: bool = False
    #: Integers would become int64, as in `x.sum()`.
    is_widened: bool = False

    def __or__(self, other: Dtype) -> Dtype:
        return Dtype(
            self.sources | other.sources,
            self.floats | other.floats,
            self.is_float_made or other.is_float_made,
            self.is_widened or other.is_widened,
        )

    def settled(self, floats: frozenset[str]) -> Dtype:
        """Without what makes no difference, given that these tensors are floating."""
        if self.sources & floats:
            return Dtype(self.sources)
        return Dtype(self.sources, frozenset(), self.is_float_made, self.is_widened and not self.is_float_made)


def have_one_dtype(first: Dtype, second: Dtype, *evaluated: Dtype) -> bool:
    """`evaluated` is what else has been computed, and so may show that a tensor is floating."""
    floats = _promoted([first, second, *evaluated]).floats
    return first.settled(floats) == second.settled(floats)


def may_be_integers(dtype: Dtype, *evaluated: Dtype) -> bool:
    """Whether nothing makes it floating, or shows that it is."""
    return not dtype.is_float_made and not dtype.sources & _promoted([dtype, *evaluated]).floats


def dtype_of(node: ast.expr, context: Context, depth: int = 8) -> Dtype:
    value = context.value(node)
    if value.only(Kind.NUMBER):
        return Dtype(is_float_made=not value.is_discrete)
    traced = _traced(node, context, depth - 1) if depth else None
    if is_sure(value) and value.dtype in _FLOATS:
        return Dtype(frozenset([value.dtype]), frozenset([value.dtype]))
    if is_sure(value) and value.dtype in ("bool", "int64"):
        return Dtype(floats=traced.floats if traced else frozenset(), is_widened=value.dtype == "int64")
    if traced is not None:
        return traced
    own = frozenset([identity(node, context)])
    return Dtype(own, own if value.is_floating and is_sure(value) else frozenset())


def _promoted(parts: Iterable[Dtype]) -> Dtype:
    total = Dtype()
    for part in parts:
        total |= part
    return total


def _traced(node: ast.expr, context: Context, depth: int) -> Dtype | None:
    operands: list[ast.expr]
    effect = Dtype()
    match node:
        case ast.Name() if defined := context.definition(node):
            is_traceable = isinstance(defined, ast.BinOp | ast.Compare | ast.UnaryOp) or operation(defined, context)
            return dtype_of(defined, context, depth) if is_traceable else None
        case ast.BinOp(left, operator, right):
            operands, effect = [left, right], Dtype(is_float_made=isinstance(operator, ast.Div))
        case ast.Compare(left, _, others):
            operands = [left, *others]
        case ast.UnaryOp(_, operand) | ast.Attribute(operand, "data" | "T"):
            operands = [operand]
        case ast.Subscript(tensor) if context.value(tensor).only(Kind.TENSOR):
            operands = [tensor]
        case _:
            found = operation(node, context)
            is_plain = isinstance(node, ast.Call) and keyword(node, "dtype") is None
            return _of_operation(found, context, depth) if found and is_plain else None
    return _promoted([effect, *(dtype_of(each, context, depth) for each in operands)])


def _of_operation(found: Operation, context: Context, depth: int) -> Dtype | None:
    name = found.name
    if name == "where" and len(found.rest) == 2:
        return _promoted(dtype_of(each, context, depth) for each in found.rest)
    first = dtype_of(found.first, context, depth)
    if name in _NEED_FLOATS:
        is_shown = len(first.sources) == 1 and not first.is_float_made
        return first | Dtype(floats=first.sources if is_shown else frozenset(), is_float_made=True)
    if name in _WIDEN:
        return first | Dtype(is_widened=True)
    if name in _PROMOTE or name in vocabulary.FLOAT_ELEMENTWISE:
        effect = Dtype(is_float_made=name in vocabulary.FLOAT_ELEMENTWISE or name in ("div", "true_divide"))
        return _promoted([first, effect, *(dtype_of(each, context, depth) for each in found.operands[1:])])
    if name == "item" or name in _AS_FIRST or (name in ("max", "min") and found.is_bare):
        return first
    return None
