"""The values of operators and subscripts."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from torchlift.analysis.syntax.tree import literal
from torchlift.analysis.values import (
    BOOL,
    FLOATING,
    INT,
    NOTHING,
    STRING,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    join,
    sequence,
)

NUMERIC = Kind.TENSOR | Kind.ARRAY | Kind.BATCH
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)


def elementwise(operands: Sequence[Value], *, floating: bool = False, boolean: bool = False) -> Value:
    """The result of broadcasting the operands against each other."""
    kinds = _numeric_kinds(operands)
    ranks = [operand.rank for operand in operands]
    dtype, detail = promoted(operands)
    if boolean or (floating and (dtype not in FLOATING or detail is not Certainty.PROVEN)):
        dtype, detail = "bool" if boolean else "floating", Certainty.PROVEN
    rank = None if None in ranks else max(each or 0 for each in ranks)
    tensors = [operand for operand in operands if operand.only(Kind.TENSOR | Kind.BATCH)]
    return Value(
        kinds,
        host=all(operand.host or operand.only(Kind.NUMBER) for operand in operands),
        permuted=any(operand.permuted for operand in operands),
        selected=any(operand.selected for operand in operands),
        certainty=max(each.certainty for each in tensors) if tensors else min(each.certainty for each in operands),
        detail=detail,
    ).but(
        dtype=dtype,
        grad=any(operand.grad for operand in operands),
        rank=rank if all(operand.detail >= detail for operand in operands) else None,
    )


def promoted(operands: Sequence[Value]) -> tuple[str | None, Certainty]:
    """The dtype that torch's type promotion gives, and how sure that is."""
    weakest = min(operand.detail for operand in operands)
    tensors = [operand for operand in operands if not operand.only(Kind.NUMBER)] or list(operands)
    dtypes = {operand.dtype for operand in tensors}
    if floats := [operand for operand in operands if operand.is_floating]:
        if len(dtypes) == 1 and tensors[0].is_floating and weakest is Certainty.PROVEN:
            return tensors[0].dtype, weakest
        return "floating", max(operand.detail for operand in floats)
    if any(operand.dtype is None for operand in operands):
        return None, weakest
    if dtypes == {"bool"}:
        return "bool" if all(operand.dtype == "bool" for operand in operands) else "integer", weakest
    dtypes.discard("bool")
    return dtypes.pop() if len(dtypes) == 1 else "integer", weakest


def compared(left: Value, right: Value) -> Value:
    if any(side.kinds and not side.may_be(NUMERIC | Kind.NUMBER | Kind.UNKNOWN) for side in (left, right)):
        return BOOL
    return elementwise([left, right], boolean=True) if left.kinds and right.kinds else NOTHING


def binary(operator: ast.operator, left: Value, right: Value) -> Value:
    if not left.kinds or not right.kinds:
        return NOTHING
    if left.only(Kind.STRING) and isinstance(operator, ast.Mod | ast.Add | ast.Mult):
        return STRING
    containers = Kind.SEQUENCE | Kind.SIZE
    if isinstance(operator, ast.Add) and left.only(containers) and right.only(containers):
        element = join([left.element or UNKNOWN, right.element or UNKNOWN])
        is_size = left.only(Kind.SIZE) or right.only(Kind.SIZE)
        joined = sequence(element, kind=Kind.SIZE if is_size else left.kinds | right.kinds)
        return joined.but(is_list=left.is_list).at_most(min(left.certainty, right.certainty))
    for container, other in ((left, right), (right, left)):
        if container.only(Kind.SEQUENCE) and other.only(Kind.NUMBER | Kind.UNKNOWN | Kind.SEQUENCE):
            extra = [other.element or UNKNOWN] if isinstance(operator, ast.Add) else []
            repeated = sequence(join([container.element or UNKNOWN, *extra]))
            return repeated.but(is_list=container.is_list).at_most(container.certainty)
    result = elementwise([left, right], floating=isinstance(operator, ast.Div))
    if isinstance(operator, _BITWISE) and "bool" in (left.dtype, right.dtype) and None in (left.dtype, right.dtype):
        # The other side may be uint8, but is hardly an index.
        return result.but(dtype="bool", detail=Certainty.LIKELY)
    if result.dtype == "bool" and not isinstance(operator, _BITWISE) and not result.only(NUMERIC):
        return result.but(dtype="integer" if result.only(Kind.NUMBER) else None)
    return result.but(rank=None) if isinstance(operator, ast.MatMult) else result


def element_of(value: Value) -> Value:
    """What iterating gives."""
    found = []
    if value.may_be(Kind.SEQUENCE | Kind.SIZE):
        found.append((value.element or UNKNOWN).at_most(value.certainty))
    if value.may_be(NUMERIC):
        found.append(_indexed(value, dropped=1))
    if value.may_be(Kind.STRING):
        found.append(STRING)
    if value.may_be(Kind.MODULE):
        found.append(Value(Kind.MODULE, certainty=value.certainty))
    if value.may_be(Kind.UNKNOWN | Kind.MAPPING | Kind.OBJECT) or value.kinds is Kind.NONE:
        found.append(UNKNOWN)
    return join(found) if found or not value.kinds else UNKNOWN


def subscript(base: Value, index: ast.expr, parts: Sequence[Value]) -> Value:
    """`parts` are the values of the index, or of its items where it is a tuple."""
    found = []
    if base.may_be(Kind.SEQUENCE | Kind.SIZE):
        at = literal(index)
        if isinstance(index, ast.Slice):
            found.append(base.but(kinds=base.kinds & (Kind.SEQUENCE | Kind.SIZE), items=None))
        elif base.items is not None and isinstance(at, int) and -len(base.items) <= at < len(base.items):
            found.append(base.items[at].at_most(base.certainty))
        else:
            found.append((base.element or UNKNOWN).at_most(base.certainty))
    if base.may_be(Kind.MAPPING):
        found.append(base.element or UNKNOWN)
    if base.may_be(NUMERIC):
        found.append(_tensor_subscript(base, index, parts))
    rest = base.kinds & ~(Kind.SEQUENCE | Kind.SIZE | Kind.MAPPING | NUMERIC | Kind.NONE)
    if rest:
        found.append(element_of(base.but(kinds=rest)))
    return join(found) if found else UNKNOWN


def _tensor_subscript(base: Value, index: ast.expr, parts: Sequence[Value]) -> Value:
    nodes = index.elts if isinstance(index, ast.Tuple) else [index]
    if all(part.is_int or part.only(Kind.SLICE | Kind.NONE) for part in parts):
        added = sum(literal(node) is None for node in nodes)
        keeps_a_dimension = any(isinstance(node, ast.Slice) for node in nodes) or added > 0
        return _indexed(base, sum(part.is_int for part in parts) - added, keeps_a_dimension)
    by_mask = any(part.dtype == "bool" for part in parts)
    is_advanced = any(part.only(NUMERIC | Kind.SEQUENCE | Kind.SLICE) for part in parts)
    picked = _indexed(base.but(rank=None), 0, by_mask or is_advanced)
    return picked.but(selected=by_mask or base.selected, permuted=base.permuted and not by_mask)


def _indexed(base: Value, dropped: int, keeps_a_dimension: bool = False) -> Value:
    kinds = base.kinds & NUMERIC
    rank = None if base.rank is None or base.rank < dropped else base.rank - dropped
    if base.may_be(Kind.ARRAY) and not keeps_a_dimension and not rank:
        kinds = (kinds if rank is None else kinds & ~Kind.ARRAY) | Kind.NUMBER  # NumPy gives a scalar
    return base.but(kinds=kinds, rank=rank, element=None, items=None, source=None)


def stacked(items: Value) -> Value:
    """Dtype and rank of an array built from this nested sequence."""
    depth = 0
    while items.only(Kind.SEQUENCE | Kind.SIZE):
        depth, items = depth + 1, items.element or UNKNOWN
    if not items.kinds:
        items = INT.but(dtype=None)
    rank = None if items.rank is None else items.rank + depth
    return Value(Kind.ARRAY, items.dtype, rank, host=True, detail=items.detail)


def _numeric_kinds(operands: Sequence[Value]) -> Kind:
    if any(operand.only(Kind.TENSOR | Kind.BATCH) for operand in operands):
        return Kind.TENSOR
    kinds = Kind(0)
    if any(operand.may_be(Kind.TENSOR | Kind.BATCH) for operand in operands):
        kinds |= Kind.TENSOR
    if any(operand.may_be(Kind.ARRAY) for operand in operands):
        kinds |= Kind.ARRAY
    if all(operand.may_be(Kind.NUMBER) for operand in operands):
        kinds |= Kind.NUMBER
    understood = NUMERIC | Kind.NUMBER | Kind.NONE
    if not kinds or any(operand.kinds & ~understood and not operand.only(Kind.SEQUENCE) for operand in operands):
        kinds |= Kind.UNKNOWN
    return kinds
