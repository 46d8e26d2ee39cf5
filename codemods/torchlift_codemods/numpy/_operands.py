"""What a NumPy function is given, and what its result is used for."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from torchlift.api import (
    Change,
    Code,
    Context,
    Kind,
    Value,
    ancestors,
    call_taking,
    find,
    last_name,
    method_call,
    parent,
    same_tree,
    vocabulary,
)
from torchlift_codemods._shared import body_around, operands, receiver

_COUNTING = vocabulary.words("any sum count_nonzero numel nelement len")
_NUMPY_ONLY = vocabulary.words("astype copy fill tobytes tofile nbytes flat")


def numpy_name(call: ast.Call, context: Context) -> str | None:
    name = context.resolve(call.func) or ""
    return name.removeprefix("numpy.") if name.startswith("numpy.") else None


def is_tensor(value: Value) -> bool:
    return value.only(Kind.TENSOR | Kind.BATCH | Kind.NONE) and value.may_be(Kind.TENSOR)


def is_mixed(value: Value) -> bool:
    """A tensor for some callers, and something else for others."""
    return value.may_be(Kind.TENSOR) and not is_tensor(value)


def has_shared_methods(value: Value) -> bool:
    return value.only(Kind.TENSOR | Kind.ARRAY)


def is_ready_for_numpy(value: Value) -> bool:
    """Detached and on the CPU, so that NumPy takes it as it is."""
    return value.host and not value.grad


def is_dispatched(call: ast.Call, operand: ast.expr, context: Context) -> bool:
    """Whether the call is the other arm of `... if torch.is_tensor(x) else ...`, or under a flag of such a test."""
    for above in context.branches_around(call, _may_dispatch):
        match above:
            case ast.IfExp(ast.Name() as flag) | ast.If(ast.Name() as flag) if _is_type_test(context.definition(flag)):
                return is_mixed(context.value(operand))
            case ast.IfExp(test, _, other) if other is call and _is_dtype_test(test, operand):
                return True
            case ast.IfExp(ast.Call(test, [tested]), _, other) if context.resolve(test) == "torch.is_tensor":
                return (other is call or other in ancestors(call)) and same_tree(tested, operand)
    return False


def _may_dispatch(test: ast.expr, context: Context) -> bool:
    """Of the forms above, only the flag can stand in a statement."""
    return isinstance(parent(test), ast.IfExp) or _is_type_test(context.definition(test))


def _is_dtype_test(test: ast.expr, operand: ast.expr) -> bool:
    last = test.values[-1] if isinstance(test, ast.BoolOp) else test
    match last:
        case ast.Compare(ast.Attribute(tensor, "dtype"), [ast.NotEq()], [ast.Attribute(_, "float16")]):
            return same_tree(tensor, operand)
    tested = receiver(last, "is_floating_point")
    return tested is not None and same_tree(tested, operand)


def _is_type_test(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in ("isinstance", "is_tensor")


def needs_array(call: ast.Call, context: Context) -> str | None:
    """The use of the result that a tensor could not serve."""
    for reader in context.readers(call) or [call]:
        above, taker = parent(reader), call_taking(reader)
        if isinstance(above, ast.Attribute) and (
            above.attr in _NUMPY_ONLY or (above.attr == "size" and not method_call(reader))
        ):
            return f"`.{above.attr}`"
        name = context.resolve(taker[0].func) or "" if taker else ""
        is_ours = name.removeprefix("numpy.") in vocabulary.NUMPY_ELEMENTWISE | vocabulary.NUMPY_REDUCTIONS
        is_foreign = name and not is_ours and not name.startswith(("torch.", "builtins.", "math.", "?"))
        if taker and (is_foreign or name == "torch.from_numpy"):
            return f"`{last_name(taker[0].func)}`"
        other = (above.left if above.right is reader else above.right) if isinstance(above, ast.BinOp) else None
        if other is not None and context.value(other).only(Kind.ARRAY) and not _is_numpy_call(other, context):
            return "arithmetic with an array"
    return None


def _is_numpy_call(node: ast.expr, context: Context, depth: int = 3) -> bool:
    """Whether this array is itself a reduction of a tensor, and will become a tensor too."""
    node = context.definition(node) or node
    if isinstance(node, ast.BinOp) and depth:
        return any(_is_numpy_call(side, context, depth - 1) for side in (node.left, node.right))
    is_reduction = isinstance(node, ast.Call) and numpy_name(node, context) in vocabulary.NUMPY_REDUCTIONS
    return (
        is_reduction
        and isinstance(node, ast.Call)
        and bool(node.args)
        and context.value(node.args[0]).may_be(Kind.TENSOR)
    )


@dataclass
class Operand:
    """An operand, given a name of its own once a template needs it twice."""

    node: ast.expr
    context: Context
    #: False where another change of the same fix makes the node costly, even if it is only a name.
    is_plain: bool = True
    setup: list[Change] = field(default_factory=list)
    _named: ast.expr | Code | None = None

    @property
    def once(self) -> ast.expr | Code:
        return self._named or self.node

    def repeatable(self) -> ast.expr | Code | None:
        if self._named is None:
            named = self.context.named(self.node, "values", "operand", always=not self.is_plain)
            if named is not None:
                self._named, self.setup = named
            elif self.context.is_pure(self.node):
                self._named = self.node
        return self._named


def is_tested_for_elements(selection: ast.expr, context: Context) -> bool:
    """Whether an earlier `if` or `assert` counts it, or the mask that it was selected by."""
    parts = [selection]
    for part in parts:
        names = (each for each in find(part, ast.Name))
        parts += [each for name in names for each in context.definitions(name) if each not in parts]
    masks = [each.slice for part in parts for each in find(part, ast.Subscript) if context.value(each).selected]
    selected = [each for part in parts for each in find(part, ast.Name) if context.value(each).selected]
    tests = (each for each in find(body_around(selection), ast.stmt) if isinstance(each, ast.If | ast.Assert))
    calls = (call for each in tests if each.lineno <= selection.lineno for call in find(each.test, ast.Call))
    counted = [each for call in calls if last_name(call.func) in _COUNTING for each in operands(call, context)[:1]]
    return any(same_tree(each, other) for each in counted for other in (*masks, *selected))
