"""Which project function a call reaches, and the reverse."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.libraries.torch_names import WRAPPERS
from torchlift.analysis.project.arguments import bind
from torchlift.analysis.project.classes import attributes_within, receiver_of, self_class
from torchlift.analysis.syntax.flow import assigned_targets, loads_of
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    Function,
    Module,
    call_taking,
    class_of,
    last_name,
    module_of,
    parent,
    remembered,
)
from torchlift.analysis.values import Kind

_THROUGH_CLASS = ("__init__", "forward", "__call__")
_MAX_MENTIONS = 60
#: On an unknown object, a method with one of these names is hardly the project's own.
_COMMON_METHODS = frozenset(
    "__init__ forward backward get update step append add load save train eval reset apply format split".split()
)


@dataclass
class Callers:
    calls: list[ast.Call] = field(default_factory=list)
    #: The calls of `Module.apply` that it is given to.
    applications: list[ast.Call] = field(default_factory=list)
    #: It is also passed around, or too common to search for.
    incomplete: bool = False


class CallGraph:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.names = evaluator.names
        self.classes = evaluator.classes
        self._callers: dict[Function, Callers] = {}

    def callee(self, call: ast.Call) -> Function | None:
        """The project function that runs: `__init__` for a class, `forward` for a module."""
        function = call.func
        match function:
            case ast.Attribute(ast.Call(ast.Name("super")), name) if owner := class_of(call):
                return self.classes.method(owner, name, inherited_only=True)
        origins = self.names.origins(function)
        if origins and all(isinstance(origin, str) for origin in origins):
            return None
        if len(origins) == 1 and isinstance(origins[0], ast.ClassDef):
            return self.classes.method(origins[0], "__init__")
        source = self.evaluator.value(function).source
        if isinstance(source, ast.ClassDef):
            return self.classes.method(source, "__call__") or self.classes.method(source, "forward")
        return source if isinstance(source, FUNCTIONS) else None

    def callers(self, function: Function) -> Callers:
        if not self.evaluator.looks_around(module_of(function)):
            return Callers(incomplete=True)
        if function not in self._callers:
            self._callers[function] = Callers(incomplete=True)  # the answer for a search that leads back here
            self._callers[function] = self._search(function)
        return self._callers[function]

    def _search(self, function: Function) -> Callers:
        owner = parent(function)
        is_method = isinstance(owner, ast.ClassDef)
        found = Callers()
        for node in dict.fromkeys(self._references(function, found)):
            while (taker := call_taking(node)) and taker[1] == 0 and self.names.resolve(taker[0].func) in WRAPPERS:
                node = taker[0]
            call = parent(node)
            if isinstance(call, ast.Call) and call.func is node:
                if self.callee(call) is function or (is_method and self._may_reach(call, function)):
                    found.calls.append(call)
            elif taker and _may_be(node, function) and self.evaluator.value(node).source is function:
                if last_name(taker[0].func) == "apply":
                    found.applications.append(taker[0])
                else:
                    found.incomplete = True
        found.calls = list(dict.fromkeys(found.calls))
        return found

    def _may_reach(self, call: ast.Call, method: Function) -> bool:
        """A method of this name, called on something unknown."""
        target = call.func
        if not isinstance(target, ast.Attribute) or target.attr != method.name or method.name in _COMMON_METHODS:
            return False
        unknown = not self.names.origins(target) and self.evaluator.value(target.value).kinds is Kind.UNKNOWN
        return unknown and bind(method, call) is not None

    def _references(self, function: Function, found: Callers) -> Iterator[ast.AST]:
        owner = parent(function)
        through_class = _is_called_through_class(function)
        family = self.classes.family(owner) if through_class and isinstance(owner, ast.ClassDef) else []
        users = [each for each in family if self.classes.method(each, function.name) is function]
        words = {each.name for each in users} or {function.name}
        project, own = self.names.project, module_of(function)
        modules, is_complete = project.search(words, own, project.sources.dependents(own.path))
        found.incomplete |= not is_complete
        for module in modules:
            spelled = words.union(*(module.imported_as.get(word, ()) for word in words))
            mentions = [node for word in sorted(spelled) for node in _mentions(module, word)]
            if len(mentions) > _MAX_MENTIONS and isinstance(owner, ast.ClassDef) and not through_class:
                found.incomplete, mentions = True, self._on_own_instance(owner, function.name)
            yield from mentions
            for holder in (target for node in mentions for target in _holders(node, through_class)):
                yield from self._held(module, holder)
            if through_class and len(explicit := _explicit_calls(module.tree)[function.name]) <= _MAX_MENTIONS:
                yield from explicit
        if through_class and isinstance(owner, ast.ClassDef):
            yield from self._on_own_instance(owner, function.name)
            if function.name != "__init__":
                yield from (each for user in users for each in _called_instances(user))

    def _on_own_instance(self, owner: ast.ClassDef, name: str) -> list[ast.AST]:
        """`self.<name>` and `super().<name>` in the class's family."""
        found = (each for member in self.classes.family(owner) for each in attributes_within(member, name))
        return [each for each in found if isinstance(each.ctx, ast.Load) and _is_own(each.value)]

    def _held(self, module: Module, holder: ast.expr) -> list[ast.AST]:
        """Where a holder may be read. A name that a long file uses for many things is followed only close by."""
        name = last_name(holder) or ""
        if len(module.names.get(name, ())) + len(module.attributes.get(name, ())) <= _MAX_MENTIONS:
            return _mentions(module, name)
        if isinstance(holder, ast.Attribute):
            owner = self_class(holder.value)
            return self._on_own_instance(owner, name) if owner else []
        return [*loads_of(holder)]


def _mentions(module: Module, word: str) -> list[ast.AST]:
    found: list[ast.Name | ast.Attribute] = [*module.names.get(word, ()), *module.attributes.get(word, ())]
    return [node for node in found if isinstance(node.ctx, ast.Load)]


def _is_own(receiver: ast.expr) -> bool:
    return last_name(receiver.func) == "super" if isinstance(receiver, ast.Call) else self_class(receiver) is not None


@remembered
def _explicit_calls(tree: ast.Module) -> dict[str, list[ast.Attribute]]:
    """`net.forward` and `Base.__init__`, as against the same on `self` or `super()`."""
    found = module_of(tree).attributes
    return {name: [each for each in found.get(name, ()) if not _is_own(each.value)] for name in _THROUGH_CLASS}


@remembered
def _called_instances(owner: ast.ClassDef) -> list[ast.AST]:
    """`self(...)`."""
    receivers = {receiver.arg for method in owner.body if (receiver := receiver_of(method))}
    calls = (call for name in sorted(receivers) for call in module_of(owner).calls.get(name, ()))
    return [call.func for call in calls if class_of(call) is owner]


def _is_called_through_class(function: Function) -> bool:
    return function.name in _THROUGH_CLASS and isinstance(parent(function), ast.ClassDef)


def _may_be(reference: ast.AST, function: Function) -> bool:
    """False for the mentions of a method's class and of its instances, which spares inferring them."""
    is_named = isinstance(reference, ast.Call) or last_name(reference) == function.name
    return is_named or not _is_called_through_class(function)


def _holders(node: ast.AST, is_class: bool) -> list[ast.expr]:
    """The targets that keep what is built from this mention: `net = Net().cuda()` or `g = wrap(f)`, not `y = f(x)`."""
    if not is_class and getattr(parent(node), "func", None) is node:
        return []
    while isinstance(above := parent(node), ast.Call | ast.Attribute):
        node = above
    return [target for target in assigned_targets(node) if last_name(target)]
