"""Links each node to its parent, and sorts the nodes by type. Every node of every file passes through here."""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from typing import Any

from torchlift.source.parsing import MAX_NESTING, TooDeep

Index = dict[type, list[Any]]

# Contexts and operators are singletons shared by all trees, so they are nobody's children.
_SHARED_FIELDS = frozenset({"ctx", "op", "ops"})
_PLAIN_FIELDS = frozenset(
    "id attr arg kind type_comment module level asname conversion name is_async simple rest kwd_attrs str".split()
)
CHILD_FIELDS: dict[type, tuple[str, ...]] = {
    kind: tuple(name for name in kind._fields if name not in _SHARED_FIELDS | _PLAIN_FIELDS)
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}
CHILD_FIELDS.update(dict.fromkeys([ast.Constant, ast.Global, ast.Nonlocal, ast.MatchSingleton], ()))
if sys.version_info >= (3, 12):
    CHILD_FIELDS[ast.TypeAlias] = ast.TypeAlias._fields  # its `name` is a node
_OUTLINE_FIELDS = {**CHILD_FIELDS, ast.FunctionDef: (), ast.AsyncFunctionDef: ()}


def index_parts(tree: ast.Module) -> dict[Any, Index]:
    """What is below the root and outside all functions, and then what is below each outermost function."""
    outline = _index(tree, _OUTLINE_FIELDS, 0)
    functions = [*outline.get(ast.FunctionDef, ()), *outline.get(ast.AsyncFunctionDef, ())]
    functions.sort(key=lambda function: function.lineno)
    parts: dict[Any, Index] = {tree: outline}
    for function in functions:
        parts[function] = _index(function, CHILD_FIELDS, _depth(function))
    return parts


def _depth(node: Any) -> int:
    depth = 0
    while (node := node._parent) is not None:
        depth += 1
    return depth


def _index(root: ast.AST, fields: dict[type, tuple[str, ...]], depth: int) -> Index:
    found: Index = defaultdict(list)
    level: list[Any] = [root]
    while level:
        if (depth := depth + 1) > MAX_NESTING:
            raise TooDeep(f"nested more than {MAX_NESTING} levels deep", ("", getattr(level[-1], "lineno", 1), 1, ""))
        below: list[Any] = []
        for node in level:
            kind = type(node)
            found[kind].append(node)
            for field in fields[kind]:
                value = getattr(node, field)
                if type(value) is list:
                    for child in value:
                        if child is not None:  # the key of `**x`, or a keyword-only parameter's missing default
                            child._parent = node
                            below.append(child)
                elif value is not None:
                    value._parent = node
                    below.append(value)
        level = below
    found[type(root)].remove(root)
    return {kind: nodes for kind, nodes in found.items() if nodes}
