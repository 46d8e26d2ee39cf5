"""Finds the functions of a file that Numba compiles."""

from __future__ import annotations

import ast

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
#: What `from numba import *` brings that compiles.
_DECORATORS = frozenset({"jit", "njit", "vectorize", "guvectorize", "cfunc", "stencil"})


def compiled_by_numba(tree: ast.Module) -> set[ast.AST]:
    """Those under one of its decorators, in a class that is, or handed to one in a call."""
    names = _imported_names(tree)
    if not names:
        return set()
    nodes = list(ast.walk(tree))
    for node in nodes:  # as in `fast = njit(cache=True)`
        if isinstance(node, ast.Assign) and _mentions(node.value, names):
            names |= {each.id for each in node.targets if isinstance(each, ast.Name)}
    calls = (node for node in nodes if isinstance(node, ast.Call) and _mentions(node.func, names))
    handed = {each.id for call in calls for each in call.args if isinstance(each, ast.Name)}
    found: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, (ast.ClassDef, *_FUNCTIONS)):
            if node.name in handed or any(_mentions(each, names) for each in node.decorator_list):
                found.update(ast.walk(node))
    return found


def _imported_names(tree: ast.Module) -> set[str]:
    names: set[str] = set()
    statements: list[ast.AST] = [tree]
    for node in statements:
        statements += [each for field in ("body", "orelse") for each in getattr(node, field, ())]
        if isinstance(node, ast.Import):
            names |= {each.asname or "numba" for each in node.names if _is_numba(each.name)}
        elif isinstance(node, ast.ImportFrom) and _is_numba(node.module or ""):
            names |= {each.asname or each.name for each in node.names}
    return names | _DECORATORS if "*" in names else names


def _is_numba(module: str) -> bool:
    return module.partition(".")[0] == "numba"


def _mentions(expression: ast.expr, names: set[str]) -> bool:
    return any(isinstance(each, ast.Name) and each.id in names for each in ast.walk(expression))
