"""Whether an index gives a view or a copy, and how a mask lines up with its tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlift.api import Context, Kind, last_name, parent, same_tree, vocabulary
from torchlift_codemods._shared import is_sure

_UNIQUE = vocabulary.words("nonzero where arange randperm unique topk argsort sort range flatnonzero permutation")
_KEEP_SHAPE = vocabulary.ELEMENTWISE | vocabulary.CONVERTING | vocabulary.LIKE_FACTORIES | {"detach"}


def makes_copy(node: ast.Subscript, context: Context) -> bool:
    """An index of unknown kind may be a plain number, so it never counts."""
    base = context.value(node.value)
    if base.may_be(Kind.SEQUENCE | Kind.MAPPING | Kind.MODULE) or base.only(Kind.ARRAY):
        return False
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return any(_picks(part, node, context) for part in parts)


def _picks(index: ast.expr, node: ast.Subscript, context: Context) -> bool:
    value, is_tensor = context.value(index), context.value(node.value).probably(Kind.TENSOR | Kind.BATCH)
    if value.only(Kind.SEQUENCE):
        item = value.element
        if item is None or item.may_be(Kind.SLICE | Kind.NONE):
            return False
        return value.is_list or index is not node.slice or bool(item.only(Kind.TENSOR | Kind.ARRAY) and item.rank)
    if value.dtype in ("bool", "uint8") and not value.may_be(Kind.NUMBER):
        return value.may_be(Kind.TENSOR | Kind.ARRAY) or is_tensor or has_shape_of(index, node.value, context)
    if value.only(Kind.TENSOR | Kind.ARRAY) and value.certainty:
        return bool(value.rank) or (value.rank is None and not _may_be_scalar(index, context))
    return False


def _may_be_scalar(index: ast.expr, context: Context) -> bool:
    """One item of an index tensor is a 0-dim tensor, which gives a view."""
    if isinstance(index, ast.Name):
        if any(
            isinstance(parent(each), ast.For | ast.comprehension | ast.Tuple) and _is_loop_target(each)
            for each in context.bindings(index)
        ):
            return True
        index = context.definition(index) or index
    if isinstance(index, ast.Subscript):
        parts = index.slice.elts if isinstance(index.slice, ast.Tuple) else [index.slice]
        return not context.value(index.value).only(Kind.SEQUENCE) and all(
            not context.value(part).may_be(Kind.SLICE | Kind.TENSOR) for part in parts
        )
    return isinstance(index, ast.Call) and last_name(index.func) in ("argmax", "argmin")


def _is_loop_target(binding: ast.AST) -> bool:
    while isinstance(above := parent(binding), ast.Tuple):
        binding = above
    return isinstance(above, ast.For | ast.comprehension)


def is_full_mask(node: ast.Subscript, context: Context) -> bool:
    """`x[m]` lines a smaller mask up with the leading dimensions, `masked_fill` and `where` with the trailing ones."""
    mask, base = context.value(node.slice), context.value(node.value)
    if mask.dtype != "bool" or mask.may_be(Kind.ARRAY | Kind.SEQUENCE):
        return False
    same_rank = mask.is_tensor and mask.rank is not None and mask.rank == base.rank and is_sure(mask) and is_sure(base)
    return same_rank or has_shape_of(node.slice, node.value, context)


def has_shape_of(mask: ast.expr, tensor: ast.expr, context: Context) -> bool:
    """Whether the mask is computed element by element from the tensor, or expanded to it."""
    if isinstance(tensor, ast.Attribute) and tensor.attr == "data":
        tensor = tensor.value
    return any(same_tree(each, tensor) and context.is_same_at(each, tensor) for each in _shape_sources(mask, context))


def _shape_sources(node: ast.expr, context: Context, depth: int = 8) -> Iterator[ast.expr]:
    yield node
    inner: list[ast.expr | None] = []
    match node:
        case ast.Name():
            inner = [context.definition(node)]
        case ast.Compare(left, [_], [right]):
            inner = [left, right]
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
            inner = [left, right]
        case ast.UnaryOp(_, operand) | ast.Attribute(operand, "data"):
            inner = [operand]
        case ast.Call(ast.Attribute(_, "expand_as" | "view_as"), [model]):
            inner = [model]
        case ast.Call(function, given) if last_name(function) in _KEEP_SHAPE:
            inner = [*given[:1]] if context.resolve(function) else [getattr(function, "value", None)]
    for each in inner if depth else ():
        if each is not None:
            yield from _shape_sources(each, context, depth - 1)


def may_repeat(index: ast.expr, context: Context, depth: int = 6) -> bool:
    """Whether this is an index tensor that may name a position twice."""
    value = context.value(index)
    if not value.is_tensor or value.dtype in ("bool", "uint8"):
        return False
    node: ast.expr | None = index
    while node is not None and depth:
        depth -= 1
        if isinstance(node, ast.Call) and last_name(node.func) in _UNIQUE:
            return False
        if isinstance(node, ast.Call):
            node = node.func
        node = node.value if isinstance(node, ast.Attribute | ast.Subscript) else context.definition(node)
    return True
