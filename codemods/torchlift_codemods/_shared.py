"""Small questions that rules of every family ask."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from torchlift.api import (
    Certainty,
    Change,
    Context,
    Drift,
    Fix,
    FixClass,
    Proof,
    Value,
    function_of,
    last_name,
    replace,
    root_of,
)

#: A value that hundreds of branches read is not followed from each of them, where a fix can do without that.
MAX_READERS = 100
_UNPROVEN = "rests on what this project's calls pass, which other callers need not"


def fix_by_evidence(changes: Sequence[Change], *, proven: bool, note: str = "", restores: Drift | None = None) -> Fix:
    if proven:
        return Fix(changes, note=note, restores=restores)
    return Fix(changes, FixClass.UNSAFE, note or _UNPROVEN, restores=restores)


def guess(changes: Sequence[Change], assumption: str) -> Fix:
    return Fix(changes, FixClass.UNSAFE, f"assumes that {assumption}", Proof.REAL_INPUTS)


def is_sure(value: Value) -> bool:
    """Whether the dtype and rank are proven, not only the kind."""
    return value.detail is Certainty.PROVEN


def is_constant(value: Value) -> bool:
    """Whether it cannot carry a gradient. An integer dtype that only the project's calls show is not enough."""
    return not value.grad and (is_sure(value) or not value.is_discrete)


def is_in_forward(node: ast.AST, context: Context, depth: int = 3) -> bool:
    """Whether the node runs as part of a `forward`."""
    function = function_of(node)
    if function is None or function.name == "__init__":
        return False
    if function.name == "forward":
        return True
    return depth > 0 and any(is_in_forward(call, context, depth - 1) for call in context.callers(function))


def function_name(node: ast.AST) -> str | None:
    function = function_of(node)
    return function.name if function else None


def is_backward(node: ast.AST, context: Context) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return last_name(node.func) == "backward" or context.resolve(node.func) == "torch.autograd.grad"


def body_around(node: ast.AST) -> ast.AST:
    """The function that the node stands in, or else its file."""
    return function_of(node) or root_of(node)


def receiver(node: ast.AST, *methods: str) -> ast.expr | None:
    """The `x` of `x.method(...)`, for one of these methods."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in methods:
        return node.func.value
    return None


def all_arguments(call: ast.Call) -> list[ast.expr | ast.keyword]:
    return [*call.args, *call.keywords]


def with_argument(call: ast.Call, argument: str) -> Change:
    return replace(call, f"$function($given, {argument})", function=call.func, given=all_arguments(call))


def operands(call: ast.Call, context: Context) -> list[ast.expr]:
    """The positional arguments of `torch.f(x, y)`, and the same for `x.f(y)`."""
    is_method = isinstance(call.func, ast.Attribute) and context.resolve(call.func) is None
    return [call.func.value, *call.args] if is_method and isinstance(call.func, ast.Attribute) else call.args
