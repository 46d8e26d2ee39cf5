"""Reading tensor operations, whether they are written as methods or as functions."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from torchlift.api import Change, Context, Fix, FixClass, Kind, Proof, function_of, last_name, vocabulary

_METHODS = vocabulary.TENSOR_METHODS | {"fill"}
_PACKAGES = ("torch", "torch.nn.functional", "torch.linalg", "torch.special")


@dataclass(frozen=True)
class Operation:
    """`x.name(*rest)` or `torch.name(x, *rest)`."""

    name: str
    first: ast.expr
    rest: list[ast.expr]
    keywords: list[ast.keyword]

    @property
    def is_bare(self) -> bool:
        return not self.rest and not self.keywords

    @property
    def operands(self) -> list[ast.expr]:
        return [self.first, *self.rest, *(each.value for each in self.keywords)]


def operation(node: ast.AST | None, context: Context) -> Operation | None:
    if not isinstance(node, ast.Call) or any(isinstance(each, ast.Starred) for each in node.args):
        return None
    if name := context.resolve(node.func):
        package, _, short = name.rpartition(".")
        is_ours = package in _PACKAGES or name == "builtins.abs"
        return Operation(short, node.args[0], node.args[1:], node.keywords) if is_ours and node.args else None
    if isinstance(node.func, ast.Attribute) and node.func.attr.rstrip("_") in _METHODS:
        if not context.value(node.func.value).may_be(Kind.MODULE | Kind.OBJECT | Kind.STRING | Kind.SEQUENCE):
            if node.func.attr != "where":
                return Operation(node.func.attr, node.func.value, node.args, node.keywords)
            if len(node.args) == 2:  # `x.where(mask, y)` is `torch.where(mask, x, y)`
                return Operation("where", node.args[0], [node.func.value, node.args[1]], node.keywords)
    return None


def builtin(node: ast.AST | None, context: Context) -> str | None:
    """The name of the builtin that this call is to."""
    name = context.resolve(node.func) or "" if isinstance(node, ast.Call) else ""
    return name.removeprefix("builtins.") if name.startswith("builtins.") else None


def is_scripted(node: ast.AST) -> bool:
    function = function_of(node)
    return function is not None and any(
        last_name(each) in ("script", "script_method") for each in function.decorator_list
    )


def graph_fix(changes: Sequence[Change], note: str, setting: str = "") -> Fix:
    """A fix that `migrate` keeps only where the whole function agrees, gradients too, and a break is gone."""
    return Fix(changes, FixClass.UNSAFE, note, Proof.FUNCTION, for_graph=True, setting=setting)


def guard_fix(changes: Sequence[Change], note: str) -> Fix:
    """A graph fix that leaves eager runs as they were, so that its statements need not run in their function."""
    return Fix(changes, FixClass.UNSAFE, note, for_graph=True)
