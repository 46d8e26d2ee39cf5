"""Where a tensor serves as a mask."""

from __future__ import annotations

import ast

from torchlift.api import Context, Kind, call_taking, last_name, literal, method_call, parent, vocabulary

#: These raise on a uint8 mask; indexing and `where` still only warn.
STRICT_TAKERS = vocabulary.words("masked_fill masked_fill_ masked_select masked_scatter masked_scatter_")
_GIVE_MASKS = vocabulary.COMPARISONS | {"bool", "any", "all"}
_KEEPS_MASK = vocabulary.RESHAPING | vocabulary.words("cuda cpu contiguous repeat clone detach triu tril triu_ tril_")


def mask_argument(call: ast.Call, context: Context) -> ast.expr | None:
    name = last_name(call.func)
    if name in STRICT_TAKERS:
        place = int(context.resolve(call.func) is not None)
    elif name == "where" and context.resolve(call.func) == "torch.where" and len(call.args) == 3:
        place = 0
    else:
        return None
    named = (each.value for each in call.keywords if each.arg == "mask")
    return call.args[place] if place < len(call.args) else next(named, None)


def kept_mask(node: ast.AST) -> ast.expr | None:
    """The mask that this expression only reshapes, slices or moves."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _KEEPS_MASK:
        return node.func.value
    is_data = isinstance(node, ast.Attribute) and node.attr == "data"
    return (
        node.value
        if isinstance(node, ast.Subscript | ast.Attribute) and (is_data or isinstance(node, ast.Subscript))
        else None
    )


def inverted(node: ast.AST) -> ast.expr | None:
    """The `m` of `1 - m`."""
    is_inversion = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and literal(node.left) == 1
    return node.right if is_inversion and isinstance(node, ast.BinOp) else None


def is_built_as_mask(node: ast.expr | None, context: Context, depth: int = 4) -> bool:
    """Whether a comparison is in sight. It spares inferring both sides of every sum and difference."""
    while node is not None and (inner := kept_mask(node)):
        node = inner
    if isinstance(node, ast.Name):
        return depth > 0 and is_built_as_mask(context.definition(node), context, depth - 1)
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        return isinstance(node.op, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert)
    is_test = isinstance(node, ast.Call) and last_name(node.func) in _GIVE_MASKS
    return is_test or isinstance(node, ast.Compare)


def final_readers(node: ast.expr, context: Context, limit: int | None = None, depth: int = 4) -> list[ast.expr] | None:
    """The expressions that stand for this mask where something is done with it. None if it cannot be followed."""
    while True:
        called = method_call(node)
        outer = called[1] if called else parent(node)
        if not isinstance(outer, ast.expr) or kept_mask(outer) is not node:
            break
        if isinstance(getattr(outer, "ctx", None), ast.Store):
            return [outer]
        node = outer
    readers = context.readers(node, limit)
    if readers == [node] or readers is None or not depth:
        return readers if depth else None
    found = [final_readers(reader, context, limit, depth - 1) for reader in readers]
    return None if None in found else [each for group in found for each in group or ()]


def mask_taker(node: ast.expr, context: Context) -> ast.expr | None:
    """The call or the subscript in which this expression is the mask."""
    above, taker = parent(node), call_taking(node)
    if taker is not None:
        return taker[0] if mask_argument(taker[0], context) is node else None
    if isinstance(above, ast.Tuple):
        node, above = above, parent(above)
    is_index = isinstance(above, ast.Subscript) and above.slice is node
    return (
        above
        if is_index
        and isinstance(above, ast.Subscript)
        and not context.value(above.value).may_be(Kind.SEQUENCE | Kind.ARRAY)
        else None
    )
