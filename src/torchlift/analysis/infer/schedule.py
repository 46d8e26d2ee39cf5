"""When a line runs: before any graph exists, between training steps, or while a graph awaits its backward pass."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import IntEnum
from typing import TypeVar

from torchlift.analysis.infer.call_graph import CallGraph
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.evidence import is_backpropagated
from torchlift.analysis.infer.influence import Fate, Influence, viewed
from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.libraries.torch_names import BACKWARD_CALLS
from torchlift.analysis.project.classes import self_class
from torchlift.analysis.syntax.flow import assigned_value, bindings_at, bindings_of, dominates
from torchlift.analysis.syntax.scopes import exits_of
from torchlift.analysis.syntax.tree import (
    LOOPS,
    Function,
    ancestors,
    contains,
    find,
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


class Schedule:
    def __init__(self, evaluator: Evaluator, call_graph: CallGraph, influence: Influence) -> None:
        self.evaluator = evaluator
        self.call_graph = call_graph
        self.influence = influence
        self._known: dict[ast.stmt, Timing] = {}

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
        backward = [call for call in _own(statement, ast.Call) if self._is_backward(call)]
        has_trained = any(_may_follow(statement, call) for call in backward)
        if function is None:
            return Timing.BETWEEN_STEPS if has_trained else Timing.SETTING_UP
        # One that builds a graph for its caller may be called twice before the backward pass.
        if not backward and self._returns_graph(function):
            return Timing.BEFORE_BACKWARD
        outside = self._of_callers(function, depth)
        # Gradients exist only once the backward pass is over.
        is_step = bool(backward) or any(each.attr == "grad" for each in _own(statement, ast.Attribute))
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
        results = [each.value for each in exits_of(function) if isinstance(each, ast.Return) and each.value]
        return any(self._may_be_graph(each) for each in results)

    def _has_waiting_graph(self, statement: ast.stmt) -> bool:
        """Whether a graph that was built before the statement is backpropagated, returned or kept after it."""
        for name in _own(statement, ast.Name):
            is_later = not isinstance(name.ctx, ast.Store) and _may_follow(name, statement)
            if is_later and self._holds_graph(name, statement):
                if self._reaches(name, Fate.BACKPROPAGATED, Fate.RETURNED):
                    return True
        for attribute in _own(statement, ast.Attribute):
            is_later = isinstance(attribute.ctx, ast.Load) and _may_follow(attribute, statement)
            if is_later and self._keeps_graph(attribute, statement) and self._reaches(attribute, Fate.BACKPROPAGATED):
                return True
        return any(self._finishes_kept_graph(call, statement) for call in _own(statement, ast.Call))

    def _reaches(self, node: ast.AST, *fates: Fate) -> bool:
        steps = self.influence.trace(node, self._is_cut)
        return any(step.fate in fates for step in steps)

    def _is_cut(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return self.evaluator.names.resolve(node.func) == "torch.autograd.Variable"
        return isinstance(node, ast.Attribute) and node.attr == "data"

    def _holds_graph(self, name: ast.Name, statement: ast.stmt) -> bool:
        """Whether the name, read later, gives a graph that existed at the statement."""
        there = bindings_at(name.id, statement)
        for binding in (each for each in bindings_of(name) if each in there):
            if isinstance(binding, ast.arg):
                if is_backpropagated(name):
                    return True
            elif not _is_renewed(binding, statement, name) and self._is_graph_binding(binding, name):
                return True
        return False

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

    def _finishes_kept_graph(self, call: ast.Call, statement: ast.stmt) -> bool:
        """`self.forward()`, the statement, then `self.backward_pass()`: the graph waits in the object."""
        is_method = isinstance(call.func, ast.Attribute) and position(call) > position(statement)
        callee = self.call_graph.callee(call) if is_method else None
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
    return any(isinstance(above, LOOPS) and contains(above, earlier) for above in ancestors(later))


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
