"""The project's classes: their bases, methods and attributes."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections import defaultdict

from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.flow import bindings_of
from torchlift.analysis.syntax.scopes import scope_for
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    Function,
    Module,
    class_of,
    last_name,
    line_of,
    module_of,
    parent,
    remembered,
    remembered_by_name,
)


class Classes:
    def __init__(self, names: Names) -> None:
        self.names = names
        self._lineages: dict[ast.ClassDef, list[ast.ClassDef]] = {}
        self._mentions: dict[tuple[ast.ClassDef, str], list[ast.Attribute]] = {}
        self._families: dict[ast.ClassDef, list[ast.ClassDef]] = {}

    def lineage(self, node: ast.ClassDef) -> list[ast.ClassDef]:
        """The class and its bases within the project, nearest first."""
        if node not in self._lineages:
            self._lineages[node] = [node]
            origins = [origin for base in node.bases for origin in self.names.origins(base)]
            inherited = [each for base in origins if isinstance(base, ast.ClassDef) for each in self.lineage(base)]
            self._lineages[node] = list(dict.fromkeys([node, *inherited]))
        return self._lineages[node]

    def outside_bases(self, node: ast.ClassDef) -> set[str]:
        origins = (o for each in self.lineage(node) for base in each.bases for o in self.names.origins(base))
        return {origin for origin in origins if isinstance(origin, str) and origin != "builtins.object"}

    def is_module(self, node: ast.ClassDef) -> bool:
        bases = self.outside_bases(node)
        return any(base.startswith(("torch.nn.", "torch.jit.ScriptModule")) for base in bases - {"torch.nn.Parameter"})

    def family(self, node: ast.ClassDef) -> list[ast.ClassDef]:
        """The classes whose methods can run on an instance that is at least a `node`."""
        if node not in self._families:
            self._families[node] = [*self.lineage(node), *self._heirs(node)]
        return self._families[node]

    def _heirs(self, node: ast.ClassDef) -> list[ast.ClassDef]:
        project, own = self.names.project, module_of(node)
        modules, _ = project.search([node.name], own, project.sources.dependents(own.path))
        named = ((module, self.names.spellings(module, frozenset({node.name}))) for module in modules)
        others = (other for module, names in named for name in sorted(names) for other in _by_base(module.tree)[name])
        return [other for other in dict.fromkeys(others) if other is not node and node in self.lineage(other)]

    def method(self, node: ast.ClassDef, name: str, *, inherited_only: bool = False) -> Function | None:
        lineage = self.lineage(node)
        for each in lineage[1:] if inherited_only else lineage:
            for binding in reversed(scope_for(each).bindings.get(name, [])):
                return binding if isinstance(binding, FUNCTIONS) else None
        return None

    def mentions(self, node: ast.ClassDef, name: str) -> list[ast.Attribute]:
        """Every `self.<name>` in the class's family, stores and loads."""
        if (node, name) not in self._mentions:
            found = (attribute for each in self.family(node) for attribute in attributes_within(each, name))
            self._mentions[node, name] = [each for each in found if self_class(each.value) in self.family(node)]
        return self._mentions[node, name]


@remembered
def _by_base(tree: ast.Module) -> dict[str | None, list[ast.ClassDef]]:
    found = defaultdict(list)
    for node in module_of(tree).nodes(ast.ClassDef):
        for base in node.bases:
            found[last_name(base)].append(node)
    return found


def attributes_within(node: ast.ClassDef, name: str) -> list[ast.Attribute]:
    every = _attributes_by_line(module_of(node), name)
    return every[bisect_left(every, node.lineno, key=line_of) : bisect_right(every, node.end_lineno or 0, key=line_of)]


@remembered_by_name
def _attributes_by_line(module: Module, name: str) -> list[ast.Attribute]:
    return sorted(module.attributes.get(name, ()), key=line_of)


def decorator_names(function: Function | ast.ClassDef) -> set[str | None]:
    return {last_name(each.func if isinstance(each, ast.Call) else each) for each in function.decorator_list}


def receiver_of(function: ast.AST | None) -> ast.arg | None:
    """A method's first parameter, which the caller does not pass."""
    if not isinstance(function, FUNCTIONS) or not isinstance(parent(function), ast.ClassDef):
        return None
    positional = [*function.args.posonlyargs, *function.args.args]
    return positional[0] if positional and "staticmethod" not in decorator_names(function) else None


def self_class(node: ast.AST) -> ast.ClassDef | None:
    """The class, where this expression is a method's `self`, whatever it is called."""
    bindings = bindings_of(node) if type(node) is ast.Name else []
    return _class_given_to(bindings[0]) if len(bindings) == 1 and type(bindings[0]) is ast.arg else None


@remembered
def _class_given_to(parameter: ast.arg) -> ast.ClassDef | None:
    return class_of(parameter) if receiver_of(parent(parent(parameter) or parameter)) is parameter else None


@remembered_by_name
def foreign_stores(module: Module, name: str) -> list[ast.Attribute]:
    """The assignments to this attribute of anything but `self`."""
    return [node for node in foreign_mentions(module, name) if type(node.ctx) is ast.Store]


@remembered_by_name
def foreign_mentions(module: Module, name: str) -> list[ast.Attribute]:
    """This attribute of anything but `self`, stores and loads."""
    mentions = module.attributes.get(name, ())
    return [node for node in mentions if last_name(node.value) != "self" and not self_class(node.value)]
