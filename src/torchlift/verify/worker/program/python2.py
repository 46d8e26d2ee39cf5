"""Gives `/`, `map` and their like Python 2's meaning, in each of the project's files as it is compiled."""

from __future__ import annotations

import ast
import builtins
import copy
import importlib.machinery
import operator
import runpy
import sys
from collections.abc import MappingView
from types import CodeType
from typing import Any

from ..protocol.programs import Needed, NotNeeded, Operands, Site, Spot
from ..protocol.replies import OldRule
from .journal import Journal

#: The name, among the builtins, under which the changed code finds its `Python2`.
_NAME = "__torchlift_python2__"
_LAZY = (map, filter, zip, range, MappingView)


class Python2:
    def __init__(self, journal: Journal, sites: dict[str, frozenset[Site]]) -> None:
        self._journal, self._sites = journal, sites
        self._noted: set[tuple[str, Site, bool]] = set()

    def install(self) -> None:
        setattr(builtins, _NAME, self)
        loader: Any = importlib.machinery.SourceFileLoader
        get_code = loader.get_code

        def get_own_code(finder: Any, name: str) -> Any:
            return self._compile_file(finder.path) if self._has_sites(finder.path) else get_code(finder, name)

        def compile_own(source: Any, path: str, *arguments: Any, **options: Any) -> Any:
            return self._compile_file(path) if self._has_sites(path) else compile(source, path, *arguments, **options)

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "cpython.run_file" and self._has_sites(arguments[0]):
                self._run_script(arguments[0])

        loader.get_code = get_own_code
        vars(runpy)["compile"] = compile_own  # a spawned process runs the script through it
        # No importer sees the script itself. Without `__cantrace__`, the recorder would not see what a hook runs.
        vars(on_event)["__cantrace__"] = True
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(on_event)

    def changed(self, tree: Any, path: str) -> Any:
        file = self._journal.name_of(path) or ""
        return _Transformer(file, self._sites.get(file, frozenset())).visit(tree)

    def _has_sites(self, path: str) -> bool:
        return self._journal.name_of(path) in self._sites

    def _compile_file(self, path: str) -> CodeType:
        with open(path, "rb") as file:
            tree = ast.parse(file.read(), path)
        code: CodeType = compile(self.changed(tree, path), path, "exec", dont_inherit=True)
        return code

    def _run_script(self, path: str) -> None:
        namespace = vars(sys.modules["__main__"])
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        namespace.update(__file__=path, __cached__=None, __loader__=loader)
        exec(self._compile_file(path), namespace)
        raise SystemExit

    # The changed code calls these.

    def divide(self, left: Any, right: Any, file: str, site: Site) -> Any:
        return left // right if self._are_integers(left, right, file, site) else left / right

    def divide_in_place(self, left: Any, right: Any, file: str, site: Site) -> Any:
        divide: Any = operator.ifloordiv if self._are_integers(left, right, file, site) else operator.itruediv
        return divide(left, right)

    def result(self, value: Any, file: str, site: Site) -> Any:
        """Of a call that gave a list, or of `round` and its like."""
        if type(value) is int:
            return float(value)
        if not isinstance(value, _LAZY):
            return value
        self._note(OldRule.EAGER_LIST, file, site, is_needed=True)
        return list(value)  # type: ignore[arg-type]

    def _are_integers(self, left: Any, right: Any, file: str, site: Site) -> bool:
        are_integers = _is_integer(left) and _is_integer(right)
        self._note(OldRule.CLASSIC_DIVISION, file, site, is_needed=are_integers)
        return are_integers

    def _note(self, rule: OldRule, file: str, site: Site, *, is_needed: bool) -> None:
        if (file, site, is_needed) not in self._noted:
            self._noted.add((file, site, is_needed))
            spot = Spot(file, site[0], site[1:])
            self._journal.say(Needed(rule, spot, Operands(), raises=True) if is_needed else NotNeeded(rule, spot))


def with_old_meanings(tree: Any, path: str) -> Any:
    """For code that is compiled in another way than a file is."""
    installed = getattr(builtins, _NAME, None)
    return installed.changed(tree, path) if installed else tree


def _is_integer(value: Any) -> bool:
    """Python's or NumPy's. What a tensor did is a matter of PyTorch's version."""
    return isinstance(value, int) or getattr(getattr(value, "dtype", None), "kind", None) in ("i", "u")


class _Transformer(ast.NodeTransformer):
    """A call stands at the position of what it replaces, so that the other old rules still find their expressions."""

    def __init__(self, file: str, sites: frozenset[Site]) -> None:
        self._file, self._sites = file, sites

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self._call("divide", node, node.left, node.right) if self._is_site(node) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not self._is_site(node):
            return node
        read = copy.copy(node.target)
        read.ctx = ast.Load()
        return ast.copy_location(ast.Assign([node.target], self._call("divide_in_place", node, read, node.value)), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return self._call("result", node, node) if self._is_site(node) else node

    def _is_site(self, node: ast.AST) -> bool:
        return _site_of(node) in self._sites

    def _call(self, method: str, place: ast.AST, *operands: ast.expr) -> ast.expr:
        call: Any = ast.parse(f"{_NAME}.{method}({self._file!r}, {_site_of(place)!r})", mode="eval").body
        for node in ast.walk(call):
            ast.copy_location(node, place)
        # Python places a method's call by the method's name.
        call.func.end_lineno = call.func.lineno
        call.func.end_col_offset = call.func.col_offset
        call.args[:0] = operands
        return call  # type: ignore[no-any-return]


def _site_of(node: Any) -> Site:
    return node.lineno, node.col_offset, getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)
