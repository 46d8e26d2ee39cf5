"""Reductions along a dimension: which ones a value comes from, and where their results go."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torchlift.api import (
    Context,
    Kind,
    call_taking,
    dotted,
    is_unpacking,
    keyword,
    last_name,
    literal,
    method_call,
    parent,
    vocabulary,
)
from torchlift_codemods._shared import MAX_READERS, operands

NAMES = vocabulary.words("sum mean prod std var norm max min median mode kthvalue")
_PAIRS = vocabulary.PICKING_REDUCTIONS | {"kthvalue"}
_SAME_SHAPE = vocabulary.ELEMENTWISE | vocabulary.SHAPE_KEEPING | {"Variable"}
_MAX_DEPTH = 10


@dataclass(frozen=True)
class Reduction:
    call: ast.Call
    operand: ast.expr
    dim: ast.expr
    #: `keepdim` is given, whatever its value.
    keeps: bool

    @property
    def dim_value(self) -> int:
        return int(literal(self.dim))

    def inner(self, context: Context) -> list[Reduction]:
        """Those that it reduces further, as in `x.mean(2).mean(3)`."""
        return reductions_behind(self.operand, context)


def reduction_of(call: ast.Call, context: Context) -> Reduction | None:
    name = last_name(call.func)
    if name not in NAMES or is_unpacking(call) or context.resolve(call.func) not in (None, f"torch.{name}"):
        return None
    given, place = operands(call, context), 2 if name in ("norm", "kthvalue") else 1
    dim = given[place] if place < len(given) else keyword(call, "dim")
    if dim is None or not given:
        return None
    # The argument after the dimension of `std` and `var` is `unbiased`.
    keeps = len(given) > place + 1 + (name in ("std", "var")) or any(
        each.arg in ("keepdim", "keepdims") for each in call.keywords
    )
    return Reduction(call, given[0], dim, keeps)


def reductions_behind(node: ast.expr, context: Context, depth: int = _MAX_DEPTH) -> list[Reduction]:
    """Those that give the value its shape, outermost first. None unless all that it is made from are reduced."""
    if not depth:
        return []
    made = _paired(node, context) or node
    if isinstance(made, ast.Call) and (found := reduction_of(made, context)):
        if made is node and last_name(made.func) in _PAIRS:
            return []
        return [found, *reductions_behind(found.operand, context, depth - 1)]
    parts = _parts(node, context)
    behind = [reductions_behind(each, context, depth - 1) for each in parts]
    if not any(behind) or not all(found or _may_be_scalar(e, context) for e, found in zip(parts, behind, strict=True)):
        return []
    return [each for found in behind for each in found]


def _may_be_scalar(node: ast.expr, context: Context) -> bool:
    value = context.value(node)
    return value.rank == 0 or (value.kinds is Kind.UNKNOWN and dotted(node) is not None)


def _paired(node: ast.expr, context: Context) -> ast.expr | None:
    """The call whose values or indices these are."""
    match node:
        case ast.Subscript(ast.Call() as call, ast.Constant(0 | 1)) | ast.Attribute(ast.Call() as call, "values"):
            return call if last_name(call.func) in _PAIRS else None
        case ast.Name() if len(bindings := context.bindings(node)) == 1:
            match parent(bindings[0]) and parent(parent(bindings[0]) or node):
                case ast.Assign([ast.Tuple([_, _])], ast.Call() as call) if last_name(call.func) in _PAIRS:
                    return call
    return None


def _parts(node: ast.expr, context: Context) -> list[ast.expr]:
    """What the value is computed from, element by element."""
    match node:
        case ast.Name() if made := context.definition(node):
            return [made]
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
            return [left, right]
        case ast.UnaryOp(_, inner) | ast.Attribute(inner, "data"):
            return [inner]
        case ast.Call(function) if (name := (last_name(function) or "").rstrip("_")) in _SAME_SHAPE:
            return operands(node, context)[: 1 if name in vocabulary.SHAPE_KEEPING else None]
    return []


def has_same_shape(first: ast.expr, second: ast.expr, context: Context) -> bool:
    """Whether both are computed, element by element, from one tensor."""
    return not _origins(first, context).isdisjoint(_origins(second, context))


def _origins(node: ast.expr, context: Context) -> set[object]:
    found: set[object] = set()
    pending = [node]
    for each in pending:
        if len(pending) < 40 and not context.value(each).only(Kind.NUMBER):
            found.add(frozenset(context.bindings(each)) if isinstance(each, ast.Name) else dotted(each) or each)
            pending += _parts(each, context)
    return found


def final_uses(node: ast.expr, context: Context, depth: int = _MAX_DEPTH) -> list[ast.AST]:
    """What takes the result, or a value of the same shape that is computed from it."""
    above = parent(node)
    if isinstance(above, ast.Assign) and isinstance(above.targets[0], ast.Tuple):
        found = [context.readers(each, MAX_READERS) for each in above.targets[0].elts]
        readers = None if None in found else [reader for each in found for reader in each or ()]
    else:
        readers = context.readers(node, MAX_READERS)
    if readers is None or not depth:
        return [node]
    if readers != [node]:
        return [use for reader in readers for use in final_uses(reader, context, depth - 1)]
    called = method_call(node) or call_taking(node)
    outer = next((each for each in called or () if isinstance(each, ast.Call)), above)
    if isinstance(outer, ast.expr) and reductions_behind(outer, context):
        return final_uses(outer, context, depth - 1)
    return [outer or node]
