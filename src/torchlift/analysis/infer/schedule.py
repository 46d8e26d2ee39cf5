"""When a line runs: before any graph exists, between training steps, or while a graph awaits its backward pass."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from typing import TypeVar

from torchlift.analysis.infer.call_graph import CallGraph
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.evidence import is_backpropagated
from torchlift.analysis.infer.influence import Fate, Influence, viewed
from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.libraries.torch_names import BACKWARD_CALLS
from torchlift.analysis.project.classes import self_class
from torchlift.analysis.syntax.crowds import MAX_BINDINGS
from torchlift.analysis.syntax.flow import assigned_value, bindings_at, bindings_of, dominates
from torchlift.analysis.syntax.scopes import exits_of, owner_of
from torchlift.analysis.syntax.tree import (
    LOOPS,
    Function,
    class_of,
    contains,
    find,
    frames,
    function_of,
    last_name,
    module_of,
    parent,
    position,
    statement_of,
)
from torchlift.analysis.values import Kind

N = TypeVar("N", bound=ast.AST)
_MAX_CALL_DEPTH = 4
#: From so many statements on, it pays to ask once of everything in a body whether it can matter to any of them.
_SIFT_FROM = 8
_BACKWARD_TEXT = r"backward|grad(?<!autograd)\b"
_BACKWARD_NAMES = frozenset({"backward", *(name.rpartition(".")[2] for name in BACKWARD_CALLS)})
_HOLDERS = Kind.TENSOR | Kind.SEQUENCE | Kind.MAPPING | Kind.UNKNOWN
_LEAF_MAKERS = vocabulary.FACTORIES | vocabulary.words("Variable Parameter load parameters named_parameters state_dict")


class Timing(IntEnum):
    """Least favourable to a write first."""

    #: A graph may be waiting for its backward pass.
    BEFORE_BACKWARD = 0
    #: It depends on callers that the project does not hold.
    UNKNOWN = 1
    #: No graph is waiting on any way here that the project shows.
    BETWEEN_STEPS = 2
    #: In a constructor, or before a script's first backward pass with no graph waiting.
    SETTING_UP = 3


@dataclass
class _Body:
    """What may tell the timing in a function or at a file's top level, gathered once for all its statements."""

    backward_calls: list[ast.Call]
    reads_gradient: bool
    #: These may hold a graph, or finish one.
    variables: list[ast.Name]
    own_attributes: list[ast.Attribute]
    method_calls: list[ast.Call]
    statements_timed: int = 0


class Schedule:
    def __init__(self, evaluator: Evaluator, call_graph: CallGraph, influence: Influence) -> None:
        self.evaluator = evaluator
        self.call_graph = call_graph
        self.influence = influence
        self._known: dict[ast.stmt, Timing] = {}
        self._bodies: dict[ast.AST, _Body] = {}
        self._returning: dict[Function, bool] = {}
        self._reached: dict[tuple[ast.AST, tuple[Fate, ...]], bool] = {}

    def timing(self, node: ast.AST, depth: int = _MAX_CALL_DEPTH) -> Timing:
        statement = statement_of(node)
        if statement not in self._known:
            self._known[statement] = Timing.UNKNOWN  # the answer for a function that calls itself
            self._known[statement] = self._timing(statement, depth)
        return self._known[statement]

    def _timing(self, statement: ast.stmt, depth: int) -> Timing:
        function = function_of(statement)
        if function is not None and function.name == "__init__":
            return Timing.SETTING_UP
        if (function is not None and function.name == "forward") or self._has_waiting_graph(statement):
            return Timing.BEFORE_BACKWARD
        body = self._body(statement)
        backward = body.backward_calls
        has_trained = any(_may_follow(statement, call) for call in backward)
        if function is None:
            return Timing.BETWEEN_STEPS if has_trained else Timing.SETTING_UP
        # One that builds a graph for its caller may be called twice before the backward pass.
        if not backward and self._returns_graph(function):
            return Timing.BEFORE_BACKWARD
        outside = self._of_callers(function, depth)
        # Gradients exist only once the backward pass is over.
        is_step = bool(backward) or body.reads_gradient
        if outside is Timing.UNKNOWN and is_step:
            return Timing.BETWEEN_STEPS
        return min(outside, Timing.BETWEEN_STEPS) if has_trained else outside

    def _of_callers(self, function: Function, depth: int) -> Timing:
        callers = self.call_graph.callers(function)
        calls = [call for call in (*callers.calls, *callers.applications) if not contains(function, call)]
        if not calls or not depth:
            return Timing.UNKNOWN
        found = min(self.timing(call, depth - 1) for call in calls)
        return min(found, Timing.UNKNOWN) if callers.incomplete else found

    def _is_backward(self, call: ast.Call) -> bool:
        return last_name(call.func) == "backward" or self.evaluator.names.resolve(call.func) in BACKWARD_CALLS

    def _returns_graph(self, function: Function) -> bool:
        if function not in self._returning:
            results = [each.value for each in exits_of(function) if isinstance(each, ast.Return) and each.value]
            self._returning[function] = any(self._may_be_graph(each) for each in results)
        return self._returning[function]

    def _body(self, statement: ast.stmt) -> _Body:
        opener = function_of(statement) or module_of(statement).tree
        if opener not in self._bodies:
            calls, attributes = list(_own(statement, ast.Call)), list(_own(statement, ast.Attribute))
            may_finish = self._may_train_in_methods(opener)
            self._bodies[opener] = _Body(
                [call for call in calls if self._is_backward(call)],
                any(each.attr == "grad" for each in attributes),
                [name for name in _own(statement, ast.Name) if self._may_be_variable(name)],
                [each for each in attributes if isinstance(each.ctx, ast.Load) and self_class(each.value)],
                [call for call in calls if isinstance(call.func, ast.Attribute)] if may_finish else [],
            )
        return self._bodies[opener]

    def _may_be_variable(self, name: ast.Name) -> bool:
        """As against a module, a builtin or a function."""
        owner = None if isinstance(name.ctx, ast.Store) or _is_called(name) else owner_of(name)
        return owner is not None and not self.evaluator.names.imported(owner, name.id)

    def _may_train_in_methods(self, opener: ast.AST) -> bool:
        """Whether code here could call a method that has a backward pass. If not, its calls need no inference."""
        module = module_of(opener)
        sources = self.evaluator.names.project.sources
        if others := sources.neighbourhood(module.path) - {module.path}:
            # A function may be handed objects from anywhere. A script has only what it imports.
            if opener is not module.tree or sources.is_in_large_package(module.path):
                return True
            if sources.search(_BACKWARD_TEXT, others):
                return True
        names = self.evaluator.names.spellings(module, _BACKWARD_NAMES)
        calls = (call for name in names for call in module.calls.get(name, ()))
        return any(class_of(call) and self._is_backward(call) for call in calls)

    def _has_waiting_graph(self, statement: ast.stmt) -> bool:
        """Whether a graph that was built before the statement is backpropagated, returned or kept after it."""
        body = self._body(statement)
        body.statements_timed += 1
        if body.statements_timed == _SIFT_FROM:
            self._sift(body)
        bound_there = cache(partial(bindings_at, place=statement))
        for name in body.variables:
            if _may_follow(name, statement) and self._holds_graph(name, statement, bound_there(name.id)):
                if self._reaches(name, Fate.BACKPROPAGATED, Fate.RETURNED):
                    return True
        for attribute in body.own_attributes:
            if _may_follow(attribute, statement) and self._keeps_graph(attribute, statement):
                if self._reaches(attribute, Fate.BACKPROPAGATED):
                    return True
        later = (call for call in body.method_calls if position(call) > position(statement))
        return any(map(self._finishes_kept_graph, later))

    def _sift(self, body: _Body) -> None:
        body.variables = [name for name in body.variables if self._may_ever_wait(name)]
        body.own_attributes = [
            each for each in body.own_attributes if self._may_carry(each) and self._reaches(each, Fate.BACKPROPAGATED)
        ]
        body.method_calls = [call for call in body.method_calls if self._finishes_kept_graph(call)]

    def _may_ever_wait(self, name: ast.Name) -> bool:
        bindings = bindings_of(name)
        may_hold = len(bindings) > MAX_BINDINGS or any(self._gives_graph(binding, name) for binding in bindings)
        return may_hold and self._reaches(name, Fate.BACKPROPAGATED, Fate.RETURNED)

    def _reaches(self, node: ast.AST, *fates: Fate) -> bool:
        if (node, fates) not in self._reached:
            self._reached[node, fates] = any(step.fate in fates for step in self.influence.trace(node, self._is_cut))
        return self._reached[node, fates]

    def _is_cut(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return self.evaluator.names.resolve(node.func) == "torch.autograd.Variable"
        return isinstance(node, ast.Attribute) and node.attr == "data"

    def _holds_graph(self, name: ast.Name, statement: ast.stmt, there: Sequence[ast.AST]) -> bool:
        """Whether the name, read later, gives a graph that existed at the statement. `there` are its bindings then."""
        if len(bindings_of(name)) > MAX_BINDINGS:
            return self._may_carry(name)
        for binding in (each for each in bindings_of(name) if each in there):
            is_kept = isinstance(binding, ast.arg) or not _is_renewed(binding, statement, name)
            if is_kept and self._gives_graph(binding, name):
                return True
        return False

    def _gives_graph(self, binding: ast.AST, name: ast.Name) -> bool:
        return is_backpropagated([name]) if isinstance(binding, ast.arg) else self._is_graph_binding(binding, name)

    def _is_graph_binding(self, binding: ast.AST, name: ast.Name, depth: int = _MAX_CALL_DEPTH) -> bool:
        assignment = statement_of(binding) if isinstance(binding, ast.Name) else None
        if not isinstance(assignment, ast.Assign | ast.AugAssign | ast.AnnAssign) or assignment.value is None:
            return False
        if _is_called(name) or not self._may_carry(name):
            return False
        if isinstance(parent(name), ast.For) and self.evaluator.value(name).kinds is Kind.UNKNOWN:
            return False  # a loader
        value = assigned_value(binding) or assignment.value
        is_filled_later = not self.evaluator.value(value).grad
        return is_filled_later or isinstance(assignment, ast.AugAssign) or self._may_be_graph(value, depth - 1)

    def _may_carry(self, node: ast.AST) -> bool:
        value = self.evaluator.value(node)
        return value.grad and value.may_be(_HOLDERS) and not value.may_be(Kind.MODULE)

    def _may_be_graph(self, node: ast.AST, depth: int = _MAX_CALL_DEPTH) -> bool:
        """As against a leaf, a setting or a model."""
        node = viewed(node)
        if not self._may_carry(node):
            return False
        if isinstance(node, ast.Name):
            return depth <= 0 or any(self._is_graph_binding(each, node, depth) for each in bindings_of(node))
        if isinstance(node, ast.Call):
            name = self.evaluator.names.resolve(node.func) or "torch."
            is_outside = not name.startswith(("torch.", "builtins.", "?"))
            short = last_name(node.func) or ""
            is_class = short[:1].isupper() and name.startswith("?")
            return not is_outside and not is_class and short not in _LEAF_MAKERS
        return not isinstance(node, ast.Attribute)

    def _keeps_graph(self, attribute: ast.Attribute, statement: ast.stmt) -> bool:
        """Whether this is a `self.loss` that was stored before the statement, here or by another method."""
        owner = self_class(attribute.value)
        if owner is None or _is_called(attribute) or not self._may_carry(attribute):
            return False
        mentions = self.evaluator.classes.mentions(owner, attribute.attr)
        stores = [each for each in mentions if isinstance(each.ctx, ast.Store)]
        if any(
            function_of(each) is function_of(statement) and _is_renewed(each, statement, attribute) for each in stores
        ):
            return False
        if self.evaluator.value(attribute).may_be(Kind.SEQUENCE):
            return not self.evaluator.value(attribute).may_be(Kind.UNKNOWN) and _is_added_to(mentions)
        later = (each for each in stores if getattr(function_of(each), "name", "") != "__init__")
        return any(self._may_be_graph(assigned_value(each) or each) for each in later)

    def _finishes_kept_graph(self, call: ast.Call) -> bool:
        """`self.forward()`, the statement, then `self.backward_pass()`: the graph waits in the object."""
        callee = self.call_graph.callee(call)
        if callee is None or not any(self._is_backward(each) for each in find(callee, ast.Call)):
            return False
        reads = (each for each in find(callee, ast.Attribute) if isinstance(each.ctx, ast.Load))
        start = callee.body[0]
        return any(self._keeps_graph(each, start) and self._reaches(each, Fate.BACKPROPAGATED) for each in reads)


def _own(statement: ast.stmt, kind: type[N]) -> Iterator[N]:
    """The nodes of the function that the statement is in, or of its file's top level."""
    function = function_of(statement)
    if function is not None:
        return find(function, kind)
    module = module_of(statement)
    return iter(module.parts[module.tree].get(kind, ()))


def _may_follow(later: ast.AST, earlier: ast.AST) -> bool:
    if position(later) >= position(earlier):
        return True
    return any(isinstance(above, LOOPS) and contains(above, earlier) for above in frames(later))


def _is_renewed(binding: ast.AST, statement: ast.stmt, read: ast.AST) -> bool:
    """Whether every way from the statement to the read makes this assignment again."""
    if not dominates(binding, read) or contains(statement_of(binding), read):
        return False
    return not (position(binding) < position(statement) <= position(read))


def _is_called(node: ast.AST) -> bool:
    above = parent(node)
    return isinstance(above, ast.Call) and above.func is node


def _is_added_to(mentions: list[ast.Attribute]) -> bool:
    return any(last_name(parent(each) or each) == "append" for each in mentions)
