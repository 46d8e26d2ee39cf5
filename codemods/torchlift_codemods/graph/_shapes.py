"""Which tensors an expression takes its shape and its strides from."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable

from torchlift.api import Context, Kind, vocabulary
from torchlift_codemods.graph._syntax import operation

_KEEP_STRIDES = vocabulary.POINTWISE.union(vocabulary.CASTS, vocabulary.LIKE_FACTORIES, ["clone", "detach", "where"])


def shape_roots(node: ast.expr, context: Context, scalars: Collection[str] = (), depth: int = 6) -> set[str]:
    """The tensors that broadcast to its shape; empty for a scalar. What is not known to be a tensor counts as one.

    `scalars` are expressions known to have one element.
    """
    value, text = context.value(node), ast.unparse(node)
    if value.rank == 0 or text in scalars or not value.may_be(Kind.TENSOR | Kind.BATCH | Kind.UNKNOWN):
        return set()
    inner = _shaping_operands(node, context) if depth else None
    if inner is not None:
        return {root for each in inner for root in shape_roots(each, context, scalars, depth - 1)}
    if isinstance(node, ast.Attribute) and not value.may_be(Kind.TENSOR):
        return set()
    return {identity(node, context)}


def stride_root(node: ast.expr, context: Context, scalars: Collection[str] = (), depth: int = 6) -> str | None:
    """The tensor whose order of strides it has: pointwise operators follow their first operand with dimensions."""
    if not shape_roots(node, context, scalars):
        return None
    found, operands = operation(node, context), None
    if found is None or found.name in _KEEP_STRIDES:
        operands = _shaping_operands(node, context) if depth else None
    if operands is None:
        return identity(node, context)
    return next(filter(None, (stride_root(each, context, scalars, depth - 1) for each in operands)), None)


def may_mix_layouts(operands: Iterable[ast.expr], context: Context) -> bool:
    """Where its operands' strides disagree, NumPy gives a contiguous result, and torch follows the first."""
    tensors = (each for each in operands if context.value(each).may_be(Kind.TENSOR) and context.value(each).rank != 1)
    return len({stride_root(each, context) for each in tensors} - {None}) > 1


def identity(node: ast.expr, context: Context) -> str:
    """Text that tells tensors apart. A name that is bound again is another tensor."""
    versions = [getattr(each, "lineno", 0) for each in context.bindings(node)] if isinstance(node, ast.Name) else []
    return f"{ast.unparse(node)}{sorted(versions)}"


def _shaping_operands(node: ast.expr, context: Context) -> list[ast.expr] | None:
    match node:
        case ast.Name() if defined := context.definition(node):
            is_traceable = _shaping_operands(defined, context) is not None
            return [defined] if is_traceable else None
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
            return [left, right]
        case ast.Compare(left, [_], [right]):
            return [left, right]
        case ast.UnaryOp(_, operand) | ast.Attribute(operand, "data"):
            return [operand]
    found = operation(node, context)
    if found is None:
        return None
    if found.name in ("expand_as", "view_as"):
        return found.rest
    if found.name in vocabulary.SHAPE_KEEPING:
        return [found.first]
    return found.operands if found.name in vocabulary.ELEMENTWISE | {"where"} else None
