"""What the source shows of the operands of `/`."""

from __future__ import annotations

import ast

from torchlift.api import Context, Kind, last_name, vocabulary
from torchlift_codemods._origins import origins

_GIVE_FLOATS = vocabulary.words("float sqrt exp log log2 log10 mean std norm time clock random uniform float32 float64")


def is_integer(node: ast.expr, context: Context, depth: int = 6) -> bool:
    """In Python 2, whatever the callers pass. Inference knows Python 3, in which `round` gives one too."""
    parts: list[ast.expr] = []
    match node:
        case ast.Constant(int()) | ast.Subscript(ast.Attribute(_, "shape"), ast.Constant() | ast.UnaryOp()):
            return True
        case ast.Call(ast.Name()):
            return context.resolve(node.func) in ("builtins.len", "builtins.int", "builtins.ord")
        case ast.Call(ast.Attribute(_, "size"), [_]) | ast.Call(ast.Attribute(_, "numel" | "nelement" | "dim"), []):
            return True
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.FloorDiv() | ast.Mod(), right):
            parts = [left, right]
        case ast.UnaryOp(ast.USub(), operand):
            parts = [operand]
        case ast.Name() if made := context.definition(node):
            parts = [made]
    return depth > 0 and bool(parts) and all(is_integer(each, context, depth - 1) for each in parts)


def was_rounded(node: ast.expr, context: Context, depth: int = 3) -> bool:
    """By `round`, `math.floor` or `math.ceil`, which gave floats and give integers."""
    for made in origins(node, context):
        if isinstance(made, ast.Call) and context.python2.gave_float(made):
            return True
        parts = (made.left, made.right) if isinstance(made, ast.BinOp) and depth else ()
        if any(was_rounded(each, context, depth - 1) for each in parts):
            return True
    return False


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
