"""What the rules about `.data` share."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlift.api import (
    Certainty,
    Context,
    Kind,
    ancestors,
    call_taking,
    find,
    function_of,
    last_name,
    literal,
    method_call,
    parent,
    position,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import body_around, is_backward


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


def awaits_backward(node: ast.AST, context: Context, depth: int = 1) -> bool:
    """Whether a graph built before this node is backpropagated after it, here or in a caller."""
    function = function_of(node)
    later = [call for call in find(body_around(node), ast.Call) if position(call) > position(node)]
    for call in later:
        if is_backward(call, context) and function_of(call) is function:
            if any(position(step) < position(node) for step in _graph_steps(call, context)):
                return True
    callers = context.callers(function) if function and depth else []
    return any(awaits_backward(call, context, depth - 1) for call in callers)


def _graph_steps(backward: ast.Call, context: Context) -> Iterator[ast.stmt]:
    """The assignments that build the graph behind a loss."""
    seen: set[ast.AST] = set()
    pending: list[ast.AST] = [backward]
    while pending:
        for name in find(pending.pop(), ast.Name):
            value = context.value(name)
            is_callee = any(isinstance(above, ast.Call) and above.func is name for above in ancestors(name))
            if is_callee or not value.grad or not value.may_be(Kind.TENSOR | Kind.SEQUENCE | Kind.UNKNOWN):
                continue
            for binding in set(context.bindings(name)) - seen:
                seen.add(binding)
                statement = statement_of(binding)
                if isinstance(statement, ast.Assign | ast.AugAssign) and not _is_leaf(statement.value):
                    pending.append(statement.value)
                    if any(True for kind in (ast.Call, ast.BinOp) for _ in find(statement.value, kind)):
                        yield statement


def _is_leaf(value: ast.expr) -> bool:
    makers = vocabulary.FACTORIES | {"Variable", "Parameter", "requires_grad_", "detach", "cuda", "to", "load"}
    return isinstance(value, ast.Call) and last_name(value.func) in makers
