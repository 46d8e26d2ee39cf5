"""Guards such as `if mask.any():`, and the statements that do nothing anyway when the mask is empty."""

from __future__ import annotations

import ast

from torchlift.api import Context, Kind, literal, same_tree
from torchlift_codemods.graph._conditions import tensor_behind
from torchlift_codemods.graph._shapes import shape_roots
from torchlift_codemods.graph._syntax import operation


def emptied_mask(test: ast.expr, context: Context) -> ast.expr | None:
    """The mask that is all False whenever the test fails."""
    match test:
        case ast.Compare(left, [ast.Gt() | ast.NotEq()], [ast.Constant(0)]) | ast.Compare(
            left, [ast.GtE()], [ast.Constant(1)]
        ):
            test = left
    counted = context.definition(test) or test
    found = operation(tensor_behind(counted, context), context)
    if found is not None and found.name == "double":
        found = operation(found.first, context)
    if found is None or found.name not in ("any", "sum", "count_nonzero") or not found.is_bare:
        return None
    mask, cast = found.first, operation(found.first, context)
    if cast is not None and cast.name in ("float", "long", "int") and context.value(cast.first).dtype == "bool":
        mask = cast.first
    # A mask of unknown dtype is taken to be one, since it is tested like one and then used as an index.
    return mask if context.value(mask).dtype in ("bool", None) and context.is_same_at(mask, test) else None


def is_idle(statement: ast.stmt, mask: ast.expr, context: Context) -> bool:
    """Whether the statement changes nothing where the mask is all False."""
    match statement:
        case ast.Assign([ast.Subscript(_, index)], value) | ast.AugAssign(ast.Subscript(_, index), _, value):
            return same_tree(index, mask) and _fits_any_count(value, mask, context)
        case ast.Expr(call):
            found = operation(call, context)
            return found is not None and found.name == "masked_fill_" and same_tree(found.rest[:1], [mask])
        case ast.Assign([ast.Name() as target], call) if found := operation(call, context):
            if found.name == "where" and len(found.rest) == 2:
                return same_tree(found.first, mask) and same_tree(found.rest[1], target)
            return found.name == "masked_fill" and same_tree([found.first, *found.rest[:1]], [target, mask])
    return False


def _fits_any_count(value: ast.expr, mask: ast.expr, context: Context) -> bool:
    """A scalar, or something computed element by element from selections by the same mask."""
    if literal(value) is not NotImplemented or context.value(value).probably(Kind.NUMBER):
        return not any(_selects(each, mask) for each in ast.walk(value))
    selections = {ast.unparse(each) for each in ast.walk(value) if _selects(each, mask)}
    is_reduced = bool(selections) and context.value(value).rank == 0  # the maximum of nothing raises
    return not is_reduced and not shape_roots(value, context, selections)


def _selects(node: ast.AST, mask: ast.expr) -> bool:
    return isinstance(node, ast.Subscript) and same_tree(node.slice, mask)
