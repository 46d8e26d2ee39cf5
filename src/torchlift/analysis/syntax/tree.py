"""A parsed file, and iterative helpers for moving about in it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from itertools import takewhile
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from torchlift.analysis.syntax.linking import CHILD_FIELDS, FRAMES, LAST_LINK, Index, index_parts
from torchlift.analysis.syntax.size import require_small
from torchlift.source.lines import Lines
from torchlift.source.parsing import parse

N = TypeVar("N", bound=ast.AST)
T = TypeVar("T")
Function = ast.FunctionDef | ast.AsyncFunctionDef
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.AsyncFor, ast.While)

_INDEXED = frozenset({*ast.expr.__subclasses__(), *ast.stmt.__subclasses__(), ast.alias, ast.arg}) - {*FUNCTIONS}
_WITH_GAPS = frozenset({ast.Dict, ast.arguments})


class Module:
    """Raises SyntaxError. Every node of the tree knows its parent, and the root knows this module."""

    def __init__(self, path: Path, text: str, tree: ast.Module | None = None) -> None:
        self.path = path
        self.text = text
        self.lines = Lines(text)
        if tree is None:
            require_small(text)
        self.tree = tree or parse(text)
        self.tree.__dict__["_module"] = self
        #: The root's part is all that is outside functions. Each outermost function has a part of its own.
        self.parts = index_parts(self.tree)
        self.answers: dict[object, dict[str, Any]] = defaultdict(dict)

    @cached_property
    def _nodes(self) -> Index:
        found: Index = defaultdict(list)
        for part in self.parts.values():
            for kind, nodes in part.items():
                found[kind] += nodes
        return found

    def nodes(self, kind: type[N]) -> list[N]:
        return self._nodes.get(kind, [])

    @cached_property
    def attributes(self) -> dict[str, list[ast.Attribute]]:
        found = defaultdict(list)
        for node in self.nodes(ast.Attribute):
            found[node.attr].append(node)
        return dict(found)

    @cached_property
    def names(self) -> dict[str, list[ast.Name]]:
        return _by_id(self.nodes(ast.Name))

    @cached_property
    def calls(self) -> dict[str | None, list[ast.Call]]:
        """By the last name of what is called."""
        found = defaultdict(list)
        for node in self.nodes(ast.Call):
            called = node.func
            found[last_name(called.body if type(called) is ast.IfExp else called)].append(node)
        return dict(found)

    @cached_property
    def imported_as(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for alias in self.nodes(ast.alias):
            if alias.asname:
                found[alias.name].append(alias.asname)
        return dict(found)

    @cached_property
    def declarations(self) -> dict[str, list[ast.Global | ast.Nonlocal]]:
        found = defaultdict(list)
        statements: list[ast.Global | ast.Nonlocal] = [*self.nodes(ast.Global), *self.nodes(ast.Nonlocal)]
        for statement in statements:
            for name in statement.names:
                found[name].append(statement)
        return dict(found)

    def span(self, node: Any) -> tuple[int, int]:
        start = self.lines.offset(node.lineno, node.col_offset)
        if getattr(node, "decorator_list", None):
            start = self.text.rindex("@", 0, self.span(node.decorator_list[0])[0])
        return start, self.lines.offset(node.end_lineno, node.end_col_offset)

    def source(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text[start:end]


def children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    kind = type(node)
    for name in CHILD_FIELDS.get(kind, ()):
        value = getattr(node, name, None)
        if type(value) is list:
            found += value
        elif value is not None:
            found.append(value)
    return [each for each in found if each is not None] if kind in _WITH_GAPS else found


def walk(node: ast.AST, *, skip: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """The node and its descendants, parents first. Descendants of the `skip` types are yielded but not entered."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        if current is node or not isinstance(current, skip):
            pending += reversed(children(current))


def find(node: ast.AST, kind: type[N]) -> Iterator[N]:
    is_linked = isinstance(node, (ast.Module, *FUNCTIONS)) and LAST_LINK in node.__dict__
    if is_linked and kind in _INDEXED and node in (module := module_of(node)).parts:
        known = _sorted_in(node)
        if kind not in known:
            every = module.nodes(kind) if node is module.tree else module.parts[node].get(kind, ())
            known[kind] = sorted(every, key=position)
        return iter(known[kind])
    nodes = _all_in(node) if isinstance(node, (ast.Module, ast.ClassDef, *FUNCTIONS)) else walk(node)
    return (found for found in nodes if isinstance(found, kind))


line_of: Callable[[ast.AST], int] = attrgetter("lineno")
#: The node directly above; None for the root.
parent: Callable[[ast.AST], ast.AST | None] = attrgetter("_parent")
#: The nearest node above that is one of the `FRAMES`; None for the root.
frame_of: Callable[[ast.AST], ast.AST | None] = attrgetter("_frame")
_statement: Callable[[ast.AST], ast.stmt | None] = attrgetter("_statement")


def remembered(compute: Callable[[N], T]) -> Callable[[N], T]:
    """Keeps the answer on the node, so that it goes when the tree does."""
    key = f"_{compute.__name__}"

    @wraps(compute)
    def recall(node: N) -> T:
        known: dict[str, T] = node.__dict__
        if key not in known:
            known[key] = compute(node)
        return known[key]

    return recall


def remembered_by_name(compute: Callable[[Module, str], T]) -> Callable[[Module, str], T]:
    """Keeps each name's answer on the module."""

    @wraps(compute)
    def recall(module: Module, name: str) -> T:
        known: dict[str, T] = module.answers[compute]
        if name not in known:
            known[name] = compute(module, name)
        return known[name]

    return recall


def forget(node: ast.AST) -> None:
    """Drops all that was remembered on the node."""
    known = node.__dict__
    while next(reversed(known)) != LAST_LINK:
        known.popitem()


@remembered
def _sorted_in(part: ast.AST) -> Index:
    return {}


@remembered
def _all_in(node: ast.AST) -> list[ast.AST]:
    return list(walk(node))


def ancestors(node: ast.AST) -> Iterator[ast.AST]:
    above = parent(node)
    while above is not None:
        yield above
        above = parent(above)


def within_statement(node: ast.AST) -> Iterator[ast.AST]:
    """The ancestors below the node's statement."""
    if not isinstance(node, ast.stmt):
        yield from takewhile(lambda above: not isinstance(above, ast.stmt), ancestors(node))


def frames(node: ast.AST) -> Iterator[ast.AST]:
    """The ancestors that are scopes, loops, `with`, `try`, `match` or f-strings, innermost first."""
    above = frame_of(node)
    while above is not None:
        yield above
        above = frame_of(above)


def contains(outer: ast.AST, inner: ast.AST | None) -> bool:
    """It takes no longer at the end of an `elif` chain than at its start."""
    if type(outer) in FRAMES:
        while inner is not None and inner is not outer:
            inner = frame_of(inner)
        return inner is not None
    if inner is None or (statement := _statement(inner)) is None:
        return False
    if type(outer) is ast.If:
        is_within = position(outer) <= position(statement) and end_of(statement) <= end_of(outer)
        return is_within and module_of(outer) is module_of(statement)
    if isinstance(outer, ast.stmt):
        return outer is statement
    while inner is not outer and inner is not statement and inner is not None:
        inner = parent(inner)
    return inner is outer


def root_of(node: ast.AST) -> ast.Module:
    """The tree of the node's file."""
    return module_of(node).tree


def module_of(node: ast.AST) -> Module:
    while (above := frame_of(node)) is not None:
        node = above
    module: Module = node.__dict__["_module"]
    return module


def part_of(node: ast.AST) -> ast.AST:
    """The outermost function that is or holds this node, or else the root."""
    function = None
    while (above := frame_of(node)) is not None:
        if type(node) in FUNCTIONS:
            function = node
        node = above
    return function or node


@remembered
def names_in(part: ast.AST) -> dict[str, list[ast.Name]]:
    """Those of an outermost function."""
    return _by_id(module_of(part).parts[part].get(ast.Name, []))


def _by_id(names: list[ast.Name]) -> dict[str, list[ast.Name]]:
    found = defaultdict(list)
    for node in names:
        found[node.id].append(node)
    return dict(found)


def statement_of(node: ast.AST) -> ast.stmt:
    statement = _statement(node)
    assert statement is not None
    return statement


def function_of(node: ast.AST) -> Function | None:
    above = frame_of(node)
    while above is not None and not isinstance(above, FUNCTIONS):
        above = frame_of(above)
    return above


def class_of(node: ast.AST) -> ast.ClassDef | None:
    above = frame_of(node)
    while above is not None and not isinstance(above, ast.ClassDef):
        above = frame_of(above)
    return above


def blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """The statement lists directly under a statement or module, those of its handlers and cases included."""
    found = [getattr(node, "body", None)]
    found += [part.body for part in (*getattr(node, "handlers", ()), *getattr(node, "cases", ()))]
    found += [getattr(node, "orelse", None), getattr(node, "finalbody", None)]
    return [block for block in found if isinstance(block, list) and block]


def block_of(statement: ast.stmt) -> list[ast.stmt]:
    above = parent(statement)
    assert above is not None
    *firsts, last = blocks(above)
    for block in firsts:
        if position(statement) <= position(block[-1]):
            return block
    return last


def position(node: Any) -> tuple[int, int]:
    try:
        return node.lineno, node.col_offset
    except AttributeError:
        return 0, 0


def end_of(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def last_name(node: ast.AST) -> str | None:
    """`c` for both `c` and `a.b.c`."""
    if type(node) is ast.Name:
        return node.id
    return node.attr if type(node) is ast.Attribute else None


def dotted(node: ast.AST) -> str | None:
    """`a.b.c` as written, or None for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def method_call(node: ast.AST) -> tuple[str, ast.Call] | None:
    """The method called on this expression, with the call."""
    attribute = parent(node)
    if isinstance(attribute, ast.Attribute):
        call = parent(attribute)
        if isinstance(call, ast.Call) and call.func is attribute:
            return attribute.attr, call
    return None


def call_taking(node: ast.AST) -> tuple[ast.Call, int | str | None] | None:
    """The call that has this expression as an argument, with its position or keyword."""
    above = parent(node)
    if isinstance(above, ast.keyword) and isinstance(call := parent(above), ast.Call):
        return call, above.arg
    if isinstance(above, ast.Call) and node is not above.func:
        return above, above.args.index(node)  # type: ignore[arg-type]
    return None


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    for given in call.keywords:  # several times as fast as a generator, and few calls have any
        if given.arg == name:
            return given.value
    return None


def is_unpacking(call: ast.Call) -> bool:
    """Whether it has a `*` or a `**`, so that an argument which is not written may still be given."""
    return any(each.arg is None for each in call.keywords) or any(isinstance(each, ast.Starred) for each in call.args)


def argument(call: ast.Call, index: int, *names: str) -> ast.expr | None:
    """An argument given by position or under one of the names."""
    if index < len(call.args) and not any(isinstance(given, ast.Starred) for given in call.args[: index + 1]):
        return call.args[index]
    return next((given.value for given in call.keywords if given.arg in names), None)


def literal(node: ast.AST | None) -> Any:
    """The value of a constant or a negated number; NotImplemented for anything else."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        inner = literal(node.operand)
        return -inner if isinstance(inner, int | float) else NotImplemented
    return NotImplemented


def same_tree(first: Any, second: Any, substitute: Any = None) -> bool:
    """Structural equality, loads and stores alike. `substitute` may swap any node or block on the second side."""
    pending = [(first, second)]
    while pending:
        left, right = pending.pop()
        if substitute is not None:
            right = substitute(right)
        if type(left) is not type(right):
            return False
        if isinstance(left, list):
            if len(left) != len(right):
                return False
            pending += zip(left, right, strict=True)
        elif isinstance(left, ast.AST):
            pending += [(getattr(left, f, None), getattr(right, f, None)) for f in left._fields if f != "ctx"]
        elif left != right:
            return False
    return True


def line_range(statements: list[ast.stmt], header_only: bool) -> range:
    if not statements:
        return range(0)
    first = statements[0]
    start = min([first.lineno, *(each.lineno for each in getattr(first, "decorator_list", ()))])
    if header_only:
        return range(start, max(blocks(first)[0][0].lineno, first.lineno + 1))
    return range(start, (statements[-1].end_lineno or start) + 1)
