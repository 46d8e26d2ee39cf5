"""What the rules about `.data` share."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from torchlift.api import (
    Certainty,
    Context,
    Fate,
    Kind,
    call_taking,
    contains,
    last_name,
    literal,
    method_call,
    parent,
    statement_of,
    vocabulary,
)


def tensor_certainty(data: ast.Attribute, context: Context) -> Certainty | None:
    """How sure it is that this is a tensor's `.data`; None if it is not, as on a dataset or an array."""
    value = context.value(data.value)
    if value.probably(Kind.TENSOR) or (value.probably(Kind.TENSOR | Kind.BATCH) and _is_used_as_tensor(data, context)):
        if value.certainty is Certainty.ASSUMED and context.project_has(r"PackedSequence|pack_\w*sequence"):
            return None
        if value.is_proven:
            return Certainty.PROVEN
        return Certainty.ASSUMED if value.may_be(Kind.UNKNOWN) else Certainty.LIKELY
    if value.only(Kind.BATCH | Kind.TENSOR):
        return Certainty.LIKELY
    return Certainty.ASSUMED if value.kinds is Kind.UNKNOWN and _is_used_as_tensor(data, context) else None


def _is_used_as_tensor(data: ast.Attribute, context: Context) -> bool:
    called = method_call(data)
    return called is not None and (called[0] in ("cpu", "numpy", "clone") or vocabulary.is_tensor_only(called[0]))


def first_item(data: ast.Attribute) -> ast.Subscript | None:
    """The `[0]` that ends `x.data[0]` or `x.data.cpu().numpy()[0]`."""
    node: ast.AST = data
    while (called := method_call(node)) and called[0] in ("cpu", "numpy") and not called[1].args:
        node = called[1]
    above = parent(node)
    is_read = isinstance(above, ast.Subscript) and above.value is node and isinstance(above.ctx, ast.Load)
    is_first = is_read and isinstance(above, ast.Subscript) and repr(literal(above.slice)) == "0"
    return above if is_first and isinstance(above, ast.Subscript) and writer(data) is None else None


def writer(data: ast.AST) -> ast.AST | None:
    """The in-place call or the assignment that writes straight through this expression."""
    node = data
    while True:
        above, called, taker = parent(node), method_call(node), call_taking(node)
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return None if node is data and not isinstance(above, ast.AugAssign) else statement_of(node)
        if called and vocabulary.is_in_place(called[0]):
            return called[1]
        if taker and taker[1] == 0 and last_name(getattr(taker[0].func, "value", taker[0])) == "init":
            return taker[0]
        if called and called[0] in vocabulary.RESHAPING:
            node = called[1]
        elif isinstance(above, ast.Subscript) and above.value is node:
            node = above
        else:
            return None


def is_graph_harmless(node: ast.expr, context: Context, unrecorded: Sequence[ast.stmt] = ()) -> bool:
    """Whether nothing that is computed from this value could keep, use or show a graph behind it.

    `unrecorded` are the statements that the same fix puts under `no_grad`.
    """

    def is_unrecorded(each: ast.AST) -> bool:
        return any(contains(statement, each) for statement in unrecorded) and context.is_computed(each)

    steps = context.influence(node, is_unrecorded)
    return all(step.fate is Fate.CARRIED or (step.fate is Fate.CALLED and is_unrecorded(step.node)) for step in steps)
