"""Links each node to what is above it, and sorts the nodes by type. Every node of every file passes through here."""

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

_STATEMENTS = frozenset(ast.stmt.__subclasses__())
#: What sets the terms on which the code inside it runs: all that holds statements but `if`, and a few expressions.
#: These never nest deeply, as `elif` chains, sums and chains of calls do. So going from frame to frame is quick.
FRAMES = frozenset(
    {kind for kind in _STATEMENTS if "body" in kind._fields and kind is not ast.If}
    | {ast.Module, ast.Match, ast.match_case, ast.ExceptHandler}
    | {ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.JoinedStr}
)
#: The link that a node gets last. What follows it in the node's `__dict__` was remembered since.
LAST_LINK = "_statement"


def link(node: Any, above: Any) -> None:
    """For a node that takes another's place, or that is only imagined there."""
    node._parent = above
    node._frame = above if type(above) in FRAMES else above._frame
    node._statement = node if type(node) in _STATEMENTS else above._statement


def index_parts(tree: ast.Module) -> dict[Any, Index]:
    """What is below the root and outside all functions, and then what is below each outermost function."""
    tree.__dict__.update(_parent=None, _frame=None, _statement=None)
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
            if not (holding := fields[kind]):
                continue
            # As `link` does, but without a call for each node.
            frame, statement = node if kind in FRAMES else node._frame, node._statement
            for field in holding:
                value = getattr(node, field)
                if type(value) is list:
                    for child in value:
                        if child is not None:  # the key of `**x`, or a keyword-only parameter's missing default
                            child._parent, child._frame = node, frame
                            child._statement = child if type(child) in _STATEMENTS else statement
                            below.append(child)
                elif value is not None:
                    value._parent, value._frame, value._statement = node, frame, statement
                    below.append(value)
        level = below
    found[type(root)].remove(root)
    return {kind: nodes for kind, nodes in found.items() if nodes}
