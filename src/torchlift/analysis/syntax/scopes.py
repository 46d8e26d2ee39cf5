"""Python's scopes: which nodes bind a name, and which scope a name belongs to."""

from __future__ import annotations

import ast
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property

from torchlift.analysis.syntax.tree import (
    COMPREHENSIONS,
    FUNCTIONS,
    Function,
    Module,
    contains,
    forget,
    frame_of,
    line_of,
    module_of,
    parent,
    part_of,
    position,
    remembered,
    statement_of,
)

_SCOPES = frozenset({ast.Module, ast.ClassDef, ast.Lambda, *FUNCTIONS, *COMPREHENSIONS})
_DEFINITIONS = (ast.ClassDef, *FUNCTIONS)
_PATTERNS = (ast.MatchAs, ast.MatchStar, ast.MatchMapping)
_BINDERS: tuple[type[ast.AST], ...] = (ast.arg, ast.alias, ast.ExceptHandler, ast.Global, ast.Nonlocal)
_BINDERS += (*_DEFINITIONS, *_PATTERNS)


class Scope:
    """A binding is the node that binds: a stored name, a parameter, an import alias, a `def`, `class` or handler."""

    def __init__(self, node: ast.AST) -> None:
        self.node = node
        self.outer = None if isinstance(node, ast.Module) else scope_of(node)
        self.module: Module = self.outer.module if self.outer else module_of(node)

    @cached_property
    def _contents(self) -> tuple[dict[str, list[ast.AST]], set[str], set[str]]:
        bindings: dict[str, list[ast.AST]] = defaultdict(list)
        declared_global: set[str] = set()
        declared_nonlocal: set[str] = set()
        # Most functions hold no other scope, and then all that they bind is their own.
        nodes = self.module.parts.get(self.node)
        is_flat = nodes is not None and _SCOPES.isdisjoint(nodes) and ast.NamedExpr not in nodes
        for node in _binders(self.node) if is_flat else binders_in(self.node):
            if not is_flat and scope_of(node) is not self:
                continue
            if type(node) is ast.Name:
                bindings[node.id].append(node)
            elif isinstance(node, ast.Global):
                declared_global.update(node.names)
            elif isinstance(node, ast.Nonlocal):
                declared_nonlocal.update(node.names)
            elif name := bound_name(node):
                bindings[name].append(node)
        return dict(bindings), declared_global, declared_nonlocal

    @property
    def bindings(self) -> dict[str, list[ast.AST]]:
        """The bindings written in this scope. Star imports stand under `*`."""
        return self._contents[0]

    @cached_property
    def imports(self) -> dict[str, list[ast.alias]]:
        found = {name: [b for b in bindings if isinstance(b, ast.alias)] for name, bindings in self.bindings.items()}
        return {name: aliases for name, aliases in found.items() if aliases and name != "*"}

    def owner(self, name: str) -> Scope | None:
        """The scope whose variable this name is; None for builtins and star-imported names."""
        scope: Scope | None = self
        while scope is not None:
            bindings, declared_global, declared_nonlocal = scope._contents
            if name in declared_global and scope.outer is not None:
                return scope_for(scope.module.tree)
            visible = scope is self or not isinstance(scope.node, ast.ClassDef)
            if visible and name in bindings and name not in declared_nonlocal:
                return scope
            scope = scope.outer
        return None

    def outside_bindings(self, name: str) -> list[ast.AST]:
        """Bindings that inner functions make through `global` or `nonlocal`."""
        if name not in self.module.declarations:
            return []
        scopes = dict.fromkeys(map(scope_of, self.module.declarations[name]))
        inner = [scope for scope in scopes if scope is not self and scope.owner(name) is self]
        return [binding for scope in inner for binding in scope.bindings.get(name, ())]

    def all_bindings(self, name: str) -> list[ast.AST]:
        """The list may be the scope's own, and is not to be changed."""
        own, outside = self.bindings.get(name, []), self.outside_bindings(name)
        return own + outside if outside else own


def binders_in(node: ast.AST) -> list[ast.AST]:
    """The bindings and declarations on this node's lines, in order, but for those that an inner definition holds."""
    every = _binders(part_of(node))
    first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", sys.maxsize)
    found, index = [], bisect_left(every, first, key=line_of)
    while index < len(every) and line_of(binder := every[index]) <= last:
        found.append(binder)
        index += 1
        if type(binder) in _DEFINITIONS and binder is not node and not contains(binder, node):
            index = max(index, bisect_right(every, getattr(binder, "end_lineno", 0), key=line_of))
    return found


@remembered
def _binders(part: ast.AST) -> list[ast.AST]:
    nodes = module_of(part).parts[part]
    found: list[ast.AST] = [each for each in nodes.get(ast.Name, ()) if type(each.ctx) is not ast.Load]
    for kind in _BINDERS:
        found += nodes.get(kind, ())
    return sorted(found, key=position)


@remembered
def exits_of(function: ast.AST) -> list[ast.AST]:
    """The function's own returns and yields, in order."""
    nodes = module_of(function).parts[part_of(function)]
    every = (each for kind in (ast.Return, ast.Yield, ast.YieldFrom) for each in nodes.get(kind, ()))
    return sorted((each for each in every if scope_of(each).node is function), key=position)


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [parameter for parameter in every if parameter is not None]


def default_of(parameter: ast.arg) -> ast.expr | None:
    arguments = parent(parameter)
    assert isinstance(arguments, ast.arguments)
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return next((default for owner, default in pairs if owner is parameter), None)


def bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, (ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar, *FUNCTIONS)):
        return node.name
    return node.rest if isinstance(node, ast.MatchMapping) else None


@remembered
def scope_for(node: ast.AST) -> Scope:
    """The scope that this module, class, function or comprehension opens."""
    return Scope(node)


def scope_of(node: ast.AST) -> Scope:
    """The scope in which this node is evaluated. Too often asked for to go through `remembered`."""
    known: Scope | None = node.__dict__.get("_scope_of")
    if known is not None:
        return known
    opener = frame_of(node)
    while opener is not None and type(opener) not in _SCOPES:
        opener = frame_of(opener)
    if type(opener) is ast.Module or (isinstance(opener, _DEFINITIONS) and statement_of(node) is not opener):
        known = node.__dict__["_scope_of"] = scope_for(opener)
        return known
    return _scope_by_place(node)


def _scope_by_place(node: ast.AST) -> Scope:
    """In a header, lambda or comprehension, some parts run inside and others outside."""
    below, child, above, is_in_header = node, node, parent(node), False
    while above is not None:
        if type(above) in _SCOPES:
            if isinstance(child, ast.stmt) or _runs_inside(above, child, below, node):
                break
            is_in_header = is_in_header or type(above) in FUNCTIONS
        below, child, above = child, above, parent(above)
    known = scope_for(above or child)
    if not is_in_header:  # a header moves with its function, away from this scope
        node.__dict__["_scope_of"] = known
    return known


@remembered
def owner_of(name: ast.Name) -> Scope | None:
    """The scope whose variable this is; None for builtins and star-imported names."""
    return scope_of(name).owner(name.id)


def forget_surroundings(function: Function) -> None:
    """For an outermost function that has moved to another tree. What is known of its own variables still holds."""
    module = module_of(function)
    nodes = module.parts[function]
    function.__dict__.pop("_scope_of", None)
    openers = (function, *(each for kind in _SCOPES.intersection(nodes) for each in nodes[kind]))
    own = {each.__dict__["_scope_for"] for each in openers if "_scope_for" in each.__dict__}
    for scope in own:
        scope.outer, scope.module = scope_of(scope.node), module
    for name in nodes.get(ast.Name, ()):
        if name.__dict__.get("_owner_of") not in own:
            forget(name)
    for parameter in nodes.get(ast.arg, ()):
        forget(parameter)


def _runs_inside(opener: ast.AST, child: ast.AST, below: ast.AST, node: ast.AST) -> bool:
    if isinstance(opener, COMPREHENSIONS):
        first = opener.generators[0]
        walrus = parent(node)
        binds_outside = isinstance(walrus, ast.NamedExpr) and walrus.target is node
        return not binds_outside and not (child is first and below is first.iter)
    if isinstance(child, ast.arguments):
        return isinstance(node, ast.arg) and below is node
    return isinstance(opener, ast.Lambda)
