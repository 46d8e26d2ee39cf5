"""What the source shows of the operands of `/`."""

from __future__ import annotations

import ast

from torchlift.api import Context, Kind, last_name, vocabulary
from torchlift_codemods._origins import origins
from torchlift_codemods._shared import is_sure

_GIVE_FLOATS = vocabulary.words("float sqrt exp log log2 log10 mean std norm time clock random uniform float32 float64")


def is_integer(node: ast.expr, context: Context) -> bool:
    value = context.value(node)
    return value.is_int and value.is_proven and is_sure(value)


def is_float(node: ast.expr, context: Context, depth: int = 4) -> bool:
    """Or a tensor. Inference takes every quotient for a float, so those are looked into."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow):
        return is_float(node.left, context, depth) or is_float(node.right, context, depth)
    if isinstance(node, ast.Call) and last_name(node.func) in _GIVE_FLOATS:
        return True
    value = context.value(node)
    if value.probably(Kind.TENSOR):
        return True
    made = origins(node, context, depth=1) if depth and not isinstance(node, ast.Call) else [node]
    if made != [node] and any(isinstance(each, ast.BinOp) for each in made):
        return all(is_float(each, context, depth - 1) for each in made)
    return value.is_floating
