"""What the way a value is used says about it, where its origin says too little."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from torchlift.analysis.libraries import nn_names, vocabulary
from torchlift.analysis.libraries.op_info import Spelled, Takes, Tells
from torchlift.analysis.libraries.operators import OPERATORS, ROWS
from torchlift.analysis.project.classes import self_class
from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.facts import tested_name
from torchlift.analysis.syntax.flow import assigned_targets, few_loads_of
from torchlift.analysis.syntax.tree import (
    ancestors,
    call_taking,
    last_name,
    literal,
    method_call,
    module_of,
    parent,
    statement_of,
)
from torchlift.analysis.values import INT, MODULE, Certainty, Kind, Value

#: A kind, and how sure one use makes it.
Hint = tuple[Kind, Certainty]

_TAKE_SIZES = frozenset(op.name for op in ROWS if op.takes is Takes.SIZES)
#: The functions of torch whose first argument must be a tensor.
_TAKE_TENSOR = frozenset(op.name for op in ROWS if op.spelled in (Spelled.BOTH, Spelled.FUNCTION)) & (
    vocabulary.OPERATIONS - vocabulary.FACTORIES - vocabulary.JOINING - {"einsum"}
)
#: Array libraries have these as functions, and no array has them as methods.
_ONLY_FUNCTIONS = vocabulary.words("array asarray zeros ones arange linspace zeros_like ones_like") | vocabulary.JOINING
_SPARSE = r"scipy(\.| import .*)sparse"
#: Methods that tell nothing in a project with this pattern, since data frames or sparse matrices have them too.
_SHARED_WITH = dict.fromkeys(vocabulary.words("abs mul pow"), "pandas")
_SHARED_WITH |= dict.fromkeys(vocabulary.words("arcsin arctan expm1 log1p sin sinh sqrt tan trunc"), _SPARSE)
_CERTAINTIES = {Tells.TENSOR_OR_MODULE: Certainty.ASSUMED, Tells.LIKELY: Certainty.LIKELY}


def hint(names: Names, node: ast.AST) -> Hint | None:
    """What this one use of an expression requires it to be."""
    if called := method_call(node):
        return None if _may_be_of_another_library(names, *called) else _method_hint(*called)
    above = parent(node)
    if isinstance(above, ast.Attribute):
        return _attribute_hint(above)
    is_nested = isinstance(above, ast.Tuple | ast.List) and isinstance(above.ctx, ast.Load)
    taker = call_taking(above if is_nested and above else node)
    if taker is None or not isinstance(taker[1], int):
        return None
    return _argument_hint(names, taker[0], taker[1], is_nested)


def _attribute_hint(node: ast.Attribute) -> Hint | None:
    """Any object takes a new attribute, and options and models keep flags under a tensor's names."""
    if node.attr not in vocabulary.TENSOR_ATTRIBUTES or node.attr == "is_cuda":
        return None
    if isinstance(node.ctx, ast.Store):
        return Kind.TENSOR, Certainty.ASSUMED
    return Kind.TENSOR, Certainty.LIKELY if node.attr == "requires_grad" else Certainty.PROVEN


def _argument_hint(names: Names, call: ast.Call, place: int, is_nested: bool) -> Hint | None:
    """`is_nested` where the expression is an item of the tuple or list that is passed."""
    name, short = names.resolve(call.func) or "", last_name(call.func) or ""
    if not name and _is_projects_own(names, call.func):
        return None
    takes_sizes = short in _TAKE_SIZES or short in vocabulary.TENSOR_TYPES or name == "torch.Tensor"
    if is_nested:
        is_shape = short in _TAKE_SIZES and short != "new" and (place == 0 or name == "") and name != "torch.reshape"
        return (Kind.NUMBER, Certainty.PROVEN) if is_shape else None
    if name in ("builtins.range", "builtins.xrange"):
        return Kind.NUMBER, Certainty.PROVEN
    if takes_sizes and len(call.args) > 1 and not name.startswith("numpy.") and name != "torch.reshape":
        return Kind.NUMBER, Certainty.PROVEN
    if name.startswith("torch.nn.") and short.startswith(nn_names.SIZED_LAYERS) and place < 2:
        return Kind.NUMBER, Certainty.PROVEN
    if place == 0 and name == "torch.from_numpy":
        return Kind.ARRAY, Certainty.PROVEN
    takes_tensor = name.startswith(("torch.nn.functional.", "torch.nn.init.")) or name == "torch.autograd.Variable"
    takes_tensor |= name == f"torch.{short}" and short in _TAKE_TENSOR
    return (Kind.TENSOR, Certainty.PROVEN) if place == 0 and takes_tensor and short != "calculate_gain" else None


def _is_projects_own(names: Names, function: ast.expr) -> bool:
    """A method or function of the project may be called `expand` or `zeros` too, and take anything."""
    if isinstance(function, ast.Attribute) and self_class(function.value):
        return True
    return any(isinstance(each, ast.FunctionDef) for each in names.origins(function))


def refine(value: Value, names: Names, uses: Iterable[ast.AST], home: ast.AST | None) -> Value:
    """The value, narrowed by its uses. One that always runs, directly in `home`, is proof."""
    uses = list(uses)
    if any(tested_name(above) for use in uses for above in _tests_around(use) if not _is_none_test(above)):
        return value  # the code itself expects several kinds
    hints = [(use, found) for use in uses if (found := hint(names, use))]
    if hints and any(_is_function_call(*called) for use in uses if (called := method_call(use))):
        hints = [each for each in hints if each[1][0] is not Kind.TENSOR]
    kinds = {kind for _, (kind, _) in hints}
    if kinds == {Kind.TENSOR, Kind.MODULE} and all(
        sure < Certainty.PROVEN for _, (k, sure) in hints if k is Kind.TENSOR
    ):
        kinds, hints = {Kind.MODULE}, [each for each in hints if each[1][0] is Kind.MODULE]
    if len(kinds) != 1:
        return value
    certainty = max(sure if _always_runs(use, home) else min(sure, Certainty.LIKELY) for use, (_, sure) in hints)
    return narrowed(value, (kinds.pop(), certainty))


def narrowed(value: Value, found: Hint) -> Value:
    kind, certainty = found
    others = value.kinds & ~(kind | Kind.UNKNOWN | Kind.NONE | Kind.BATCH)
    if others and (value.certainty > Certainty.ASSUMED or certainty < Certainty.PROVEN):
        return value
    if value.kinds & ~Kind.NONE in (kind, Kind.BATCH):
        # A convention and a use that agree are as good as proof.
        is_backed = value.certainty is Certainty.ASSUMED and certainty is Certainty.LIKELY
        certainty = Certainty.PROVEN if is_backed else max(certainty, value.certainty)
    kinds = kind | (value.kinds & Kind.NONE)
    if kind is Kind.NUMBER:
        return INT.but(kinds=kinds, certainty=certainty)
    if kind is Kind.MODULE:
        return MODULE.but(kinds=kinds, certainty=certainty, source=value.source)
    return value.but(
        kinds=kinds, certainty=certainty, grad=value.grad and kind is Kind.TENSOR, element=None, items=None
    )


def is_backpropagated(reads: Iterable[ast.AST], depth: int = 3) -> bool:
    """Whether `backward()` is called on one of these values, or on a sum that it is part of: either takes one element.

    The reads go through names together, since those of `loss = loss + term` in many branches all lead to each other.
    """
    sums = dict.fromkeys(map(_whole_sum, reads))
    if any(map(_starts_plain_backward, sums)):
        return True
    names = [target for each in sums for target in assigned_targets(each) if isinstance(target, ast.Name)]
    if not names or not depth:
        return False
    return is_backpropagated({load for name in names for load in few_loads_of(name) or ()}, depth - 1)


def _whole_sum(node: ast.AST) -> ast.AST:
    while isinstance(above := parent(node), ast.BinOp | ast.UnaryOp) and not isinstance(above.op, ast.MatMult):
        node = above
    return node


def _starts_plain_backward(node: ast.AST) -> bool:
    called = method_call(node)
    if called is None or called[0] != "backward":
        return False
    return not called[1].args and all(each.arg != "gradient" for each in called[1].keywords)


def _may_be_of_another_library(names: Names, method: str, call: ast.Call) -> bool:
    library = _SHARED_WITH.get(method)
    if library is None:
        return False
    sources = names.project.sources
    return sources.search(library, sources.neighbourhood(module_of(call).path))


def _method_hint(method: str, call: ast.Call) -> Hint | None:
    if method in nn_names.MODULE_ONLY_METHODS:
        return Kind.MODULE, Certainty.PROVEN
    if method == "astype":
        return Kind.ARRAY, Certainty.LIKELY
    if _is_function_call(method, call) or _may_be_function_call(method, call):
        return None
    by_keyword = method in vocabulary.TENSOR_METHODS and any(
        given.arg in ("dim", "keepdim", "start_dim", "end_dim") for given in call.keywords
    )
    by_arguments = (method == "view" and len(call.args) > 1) or (method == "size" and len(call.args) == 1)
    if vocabulary.is_tensor_only(method) or by_keyword or by_arguments:
        return Kind.TENSOR, Certainty.PROVEN
    op = OPERATORS.get(method)
    return (Kind.TENSOR, _CERTAINTIES[op.tells]) if op and op.tells in _CERTAINTIES else None


def _is_function_call(name: str, call: ast.Call) -> bool:
    """Whether the receiver only holds functions, like the `xp` or `backend` of code that serves several libraries."""
    operands = len(call.args)
    return (
        name in _ONLY_FUNCTIONS
        or (name in vocabulary.UNARY and operands > 0)
        or (name in vocabulary.BINARY and operands > 1)
    )


def _may_be_function_call(name: str, call: ast.Call) -> bool:
    needed = vocabulary.FUNCTION_ARITY.get(name)
    return needed is not None and len(call.args) >= needed and not _is_setting(call.args[0])


def _is_setting(node: ast.expr) -> bool:
    """A number, or a tuple of them, is no array."""
    return isinstance(node, ast.Tuple | ast.List) or isinstance(literal(node), int | float)


def _tests_around(use: ast.AST) -> list[ast.AST]:
    above = parent(use)
    return [node for node in (above, above and parent(above)) if node is not None]


def _is_none_test(test: ast.AST) -> bool:
    return isinstance(test, ast.Compare) and isinstance(test.comparators[0], ast.Constant)


def _always_runs(use: ast.AST, home: ast.AST | None) -> bool:
    statement = statement_of(use)
    for above in ancestors(use):
        if above is statement:
            break
        if isinstance(above, ast.IfExp | ast.BoolOp | ast.Lambda):
            return False
    return home is not None and parent(statement) is home
