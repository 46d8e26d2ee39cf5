"""Follows a tensor's graph forwards: into all that is computed from it, through the project's calls and returns."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from torchlift.analysis.infer.call_graph import CallGraph
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.grad_mode import is_computed, is_without_grad
from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.libraries.python_names import ADDING_METHODS, HOLDING_BUILTINS, NUMBER_BUILTINS
from torchlift.analysis.libraries.torch_names import BACKWARD_CALLS, BLIND_TO_GRADIENTS
from torchlift.analysis.project.arguments import bind
from torchlift.analysis.project.classes import self_class
from torchlift.analysis.syntax.flow import assigned_targets, bindings_of, few_loads_of, loads_of
from torchlift.analysis.syntax.scopes import owner_of, scope_of
from torchlift.analysis.syntax.tree import (
    COMPREHENSIONS,
    call_taking,
    find,
    function_of,
    keyword,
    last_name,
    method_call,
    module_of,
    parent,
    statement_of,
)
from torchlift.analysis.values import Certainty, Kind

_MAX_STEPS = 600
_MAX_CALL_DEPTH = 4
_TO_INTEGERS = frozenset(method for method, dtype in vocabulary.CASTS.items() if "float" not in dtype)
#: Any other argument may be a setting or a weight, for which torch refuses a tensor that has a graph.
_TAKING_TWO_TENSORS = vocabulary.ARITHMETIC | vocabulary.PRODUCTS
#: These take only the shape or the type of their argument.
_TAKING_A_MODEL = vocabulary.words("view_as reshape_as expand_as type_as resize_as_ to")


class Fate(Enum):
    #: The expression carries the graph on.
    CARRIED = auto()
    #: A module or unknown code takes it, and may bring parameters in. The node is the call.
    CALLED = auto()
    #: It is added to a running total or a list, or written into another tensor.
    GATHERED = auto()
    #: Code can tell whether it has a graph: `.numpy()`, `print`, `.requires_grad`, a write in place.
    NOTICED = auto()
    #: A backward pass starts from it. The node is the call.
    BACKPROPAGATED = auto()
    #: It is returned, to callers that the project need not hold.
    RETURNED = auto()
    #: It is stored where it cannot be followed.
    KEPT = auto()


@dataclass(frozen=True)
class Step:
    fate: Fate
    node: ast.AST


#: The calls that were entered on the way, to which a `return` goes back.
_Stack = tuple[ast.Call, ...]


@dataclass(frozen=True)
class _Jump:
    """Into or out of a function."""

    node: ast.AST
    stack: _Stack


_Next = Iterator[Step | _Jump | ast.AST]


class Influence:
    def __init__(self, evaluator: Evaluator, call_graph: CallGraph) -> None:
        self.evaluator = evaluator
        self.call_graph = call_graph
        self.names = evaluator.names

    def trace(
        self, start: ast.AST, is_cut: Callable[[ast.AST], bool] | None = None, *, through_integers: bool = False
    ) -> Iterator[Step]:
        """Nearest first, and lazily. It stops at `.detach()`, and at any expression for which `is_cut` holds.

        It goes on through `.data` and `Variable`, which a fix may yet take away.
        """
        pending = [_Jump(start, ())]
        seen = set(pending)
        for place in pending:
            if len(seen) > _MAX_STEPS:
                yield Step(Fate.KEPT, place.node)
                return
            yield Step(Fate.CARRIED, place.node)
            for found in self._next(place.node, place.stack):
                if isinstance(found, Step):
                    yield found
                    continue
                jump = found if isinstance(found, _Jump) else _Jump(found, place.stack)
                if jump in seen or (is_cut and is_cut(jump.node)) or self._is_unrecorded(jump.node):
                    continue
                if through_integers or not self._is_integer(jump.node):
                    seen.add(jump)
                    pending.append(jump)

    def _is_integer(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Load):
            value = self.evaluator.value(node)
            return value.is_discrete and value.is_tensor and value.detail is Certainty.PROVEN
        return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _TO_INTEGERS

    def _is_unrecorded(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call | ast.BinOp) or not is_without_grad(self.names, node):
            return False
        return is_computed(self.evaluator, self.call_graph, node)

    def _is_unrecorded_write(self, target: ast.expr) -> bool:
        return is_without_grad(self.names, target) and self.evaluator.value(target).is_tensor

    def _next(self, node: ast.AST, stack: _Stack) -> _Next:
        above = parent(node)
        if targets := assigned_targets(node):
            for target in targets:
                yield from self._stored(target)
        elif isinstance(above, ast.AugAssign):
            if above.target is not node and self._is_unrecorded_write(above.target):
                return
            yield Step(Fate.NOTICED if above.target is node else Fate.GATHERED, node)
            yield from self._stored(above.target)
        elif isinstance(above, ast.Attribute):
            yield from self._attribute(node, above)
        elif isinstance(above, ast.Subscript):
            if above.value is node:
                yield above if isinstance(above.ctx, ast.Load) else Step(Fate.NOTICED, node)
        elif taker := call_taking(node):
            yield from self._passed(node, taker[0], stack)
        elif isinstance(above, ast.Return):
            yield from self._returned(node, stack)
        else:
            yield from self._handed_on(node, above)

    def _handed_on(self, node: ast.AST, above: ast.AST | None) -> _Next:
        match above:
            case ast.For(target, iterable) | ast.comprehension(target, iterable) if iterable is node:
                yield from self._stored(target)
            case ast.BinOp(left, ast.Mod()) if self.evaluator.value(left).may_be(Kind.STRING):
                yield Step(Fate.NOTICED, node)
            case ast.BinOp() | ast.Compare() if self._meets_array(node, above):
                yield Step(Fate.NOTICED, node)
                if isinstance(above, ast.BinOp):
                    yield above
            case ast.FormattedValue(format_spec=None) | ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                yield Step(Fate.NOTICED, node)
            case ast.Expr() if not isinstance(node, ast.Call):  # a notebook shows it
                yield Step(Fate.NOTICED, node)
            case ast.IfExp(test) if test is node:
                return
            case ast.UnaryOp(ast.Not()):
                return
            case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.IfExp() | ast.Starred():
                yield above
            case ast.List() | ast.Tuple() | ast.Dict() | ast.Set():
                yield above
            case ast.Yield() | ast.YieldFrom() | ast.Lambda() | ast.arguments() | ast.withitem():
                yield Step(Fate.KEPT, node)
            case _ if isinstance(above, COMPREHENSIONS):
                yield above

    def _meets_array(self, node: ast.AST, operation: ast.BinOp | ast.Compare) -> bool:
        """NumPy then takes the operation over, and refuses a tensor that has a graph."""
        if isinstance(operation, ast.BinOp):
            return self._may_be_array(operation.right if operation.left is node else operation.left)
        return any(self._may_be_array(each) for each in (operation.left, *operation.comparators) if each is not node)

    def _may_be_array(self, node: ast.expr) -> bool:
        return self.evaluator.value(node).may_be(Kind.ARRAY | Kind.UNKNOWN)

    def _is_exported(self, target: ast.Name) -> bool:
        if function_of(target) is not None:
            return False
        sources = self.names.project.sources
        importers = sources.sharing_names(module_of(target).path)
        return few_loads_of(target, 0) is not None or bool(sources.search(rf"\b{target.id}\b", importers))

    def _stored(self, target: ast.AST) -> _Next:
        if isinstance(target, ast.Name):
            if self._is_exported(target) or owner_of(target) is not scope_of(target):
                yield Step(Fate.KEPT, target)
            if _feeds_itself(target):
                yield Step(Fate.GATHERED, target)
            yield from _reads(target)
        elif isinstance(target, ast.Tuple | ast.List):
            for item in target.elts:
                yield from self._stored(item)
        elif isinstance(target, ast.Starred):
            yield from self._stored(target.value)
        elif isinstance(target, ast.Subscript):
            if not self._is_unrecorded_write(target.value):
                yield from self._put_into(target.value)
        elif last_name(target) != "data" or not self.evaluator.value(target).is_tensor:
            yield from self._put_into(target)

    def _put_into(self, holder: ast.AST) -> _Next:
        """For a list that is added to, a tensor that is written to, or an attribute."""
        yield Step(Fate.GATHERED, holder)
        holder = viewed(holder)
        if isinstance(holder, ast.Attribute) and holder.attr == "data":
            return
        bindings = bindings_of(holder) if isinstance(holder, ast.Name) else []
        if not bindings or any(isinstance(b, ast.arg) or scope_of(b) is not scope_of(holder) for b in bindings):
            yield Step(Fate.KEPT, holder)
        if len(bindings) > _MAX_STEPS:
            yield Step(Fate.KEPT, holder)
        else:
            yield from (each for binding in bindings for each in _reads(binding) if each is not holder)
        if isinstance(holder, ast.Attribute) and (owner := self_class(holder.value)):
            mentions = self.evaluator.classes.mentions(owner, holder.attr)
            yield from (each for each in mentions if isinstance(each.ctx, ast.Load) and each is not holder)

    def _attribute(self, node: ast.AST, attribute: ast.Attribute) -> _Next:
        name, called = attribute.attr, method_call(node)
        result = called[1] if called else attribute
        if name == "backward":
            yield Step(Fate.BACKPROPAGATED, result)
        elif name in ("numpy", "requires_grad", "grad", "grad_fn", "is_leaf", "volatile"):
            yield Step(Fate.NOTICED, node)
        elif name in vocabulary.WITHOUT_GRADIENT or name in ADDING_METHODS:
            return
        elif name in vocabulary.TENSOR_METHODS or (name in ("data", "T", "mT") and isinstance(attribute.ctx, ast.Load)):
            yield result
        else:
            yield Step(Fate.NOTICED, node)
            if isinstance(attribute.ctx, ast.Load):
                yield result

    def _passed(self, node: ast.AST, call: ast.Call, stack: _Stack) -> _Next:
        name, short = self.names.resolve(call.func), last_name(call.func) or ""
        if name:
            yield from self._to_library(name, node, call)
        elif callee := self.call_graph.callee(call):
            parameters = [parameter for parameter, given in (bind(callee, call) or {}).items() if given is node]
            if self._is_unrecorded(call):
                return
            if parameters and len(stack) < _MAX_CALL_DEPTH and not self.evaluator.value(call.func).may_be(Kind.MODULE):
                yield from (_Jump(load, (*stack, call)) for load in loads_of(parameters[0]))
            else:
                yield from self._to_unknown(call)
        elif not isinstance(call.func, ast.Attribute) or self.evaluator.value(call.func).may_be(Kind.MODULE):
            yield from self._to_unknown(call)
        elif (
            short in _TAKING_A_MODEL
            or short in vocabulary.WITHOUT_GRADIENT - vocabulary.NEW_FACTORIES
            or (vocabulary.is_in_place(short) and is_without_grad(self.names, call))
        ):
            return
        elif short in ADDING_METHODS or vocabulary.is_in_place(short):
            yield from self._put_into(call.func.value)
            yield call
        elif short == "format":
            yield Step(Fate.NOTICED, node)
        elif short in vocabulary.TENSOR_METHODS and not isinstance(parent(call), ast.Expr):
            if short not in _TAKING_TWO_TENSORS or node not in call.args[:1]:
                yield Step(Fate.NOTICED, call)
            yield call
        else:
            yield from self._to_unknown(call)

    def _to_library(self, name: str, node: ast.AST, call: ast.Call) -> _Next:
        package, _, short = name.rpartition(".")
        if name in BACKWARD_CALLS:
            yield Step(Fate.BACKPROPAGATED, call)
        elif name in BLIND_TO_GRADIENTS or (package == "builtins" and short in NUMBER_BUILTINS):
            return
        elif package == "builtins":
            if short not in HOLDING_BUILTINS and short not in ("sum", "abs", "min", "max"):
                yield Step(Fate.NOTICED, call)
            yield Step(Fate.KEPT, call) if short == "setattr" else call
        elif package == "torch" and short in vocabulary.WITHOUT_GRADIENT:
            return
        elif package in ("torch", "torch.nn.functional", "torch.linalg", "torch.special", "torch.autograd"):
            has_flag = any(keyword(call, each) for each in ("out", "inplace", "requires_grad"))
            is_operand = node in call.args[: 2 if short in _TAKING_TWO_TENSORS else 1]
            is_plain = not vocabulary.is_in_place(short) and short != "save" and short not in vocabulary.FACTORIES
            if has_flag or not is_operand or not is_plain:
                yield Step(Fate.NOTICED, call)
            yield call
        elif name.startswith(("numpy.", "math.")):
            yield Step(Fate.NOTICED, call)
        else:
            yield from self._to_unknown(call)

    def _to_unknown(self, call: ast.Call) -> _Next:
        if self._is_unrecorded(call):
            return
        yield Step(Fate.CALLED, call)
        if isinstance(parent(call), ast.Expr) and not self.evaluator.value(call.func).may_be(Kind.MODULE):
            yield Step(Fate.KEPT, call)
        yield call

    def _returned(self, node: ast.AST, stack: _Stack) -> _Next:
        function = function_of(node)
        if stack:
            yield _Jump(stack[-1], stack[:-1])
        elif function is not None:
            yield Step(Fate.RETURNED, node)
            yield from self.call_graph.callers(function).calls


def _reads(binding: ast.AST) -> Sequence[Step | ast.AST]:
    loads = few_loads_of(binding, _MAX_STEPS)
    return [Step(Fate.KEPT, binding)] if loads is None else loads


def viewed(node: ast.AST) -> ast.AST:
    """What an expression such as `x[0].view(-1)` is a part of."""
    while True:
        match node:
            case ast.Subscript(base):
                node = base
            case ast.Call(ast.Attribute(base, name)) if name in vocabulary.ALIASING or vocabulary.is_in_place(name):
                node = base
            case _:
                return node


def _feeds_itself(binding: ast.Name) -> bool:
    """In a loop, `total = total + x` reads what it stored the last time round."""
    statement = statement_of(binding)
    names = find(statement.value, ast.Name) if isinstance(statement, ast.Assign) else ()
    return any(name.id == binding.id and binding in bindings_of(name) for name in names)
