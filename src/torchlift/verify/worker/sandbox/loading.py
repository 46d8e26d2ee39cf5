"""Loads the needed parts of the project from text, one statement at a time, past those that fail."""

from __future__ import annotations

import argparse
import ast
import builtins
import contextlib
import functools
import importlib
import importlib.abc
import importlib.machinery
import linecache
import os
import sys
from types import CodeType, ModuleType
from typing import Any, Callable

from ..protocol.failures import Cause, Failure
from ..protocol.jobs import FRAGMENT_FILE, Program
from .failures import failure_of
from .guard import Guard
from .marking import mark
from .stubs import Stub

#: Only draw and log, so a stand-in is as good, quicker, and sends nothing anywhere.
_ALWAYS_STUBBED = ("matplotlib", "seaborn", "tensorboard", "tensorboardX", "torch.utils.tensorboard", "visdom", "wandb")
_STATEMENT_SECONDS = 30
#: Changes the tree of the file with this path.
Adapter = Callable[[Any, str], Any]


class Loader(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, program: Program, root: str, guard: Guard, adapt: Adapter | None, *, marks: bool) -> None:
        """A rehearsal gives `adapt`, and has its own time limit. With `marks`, the code reports what it runs."""
        self.root = root
        self.sources = {self.absolute(path): text for path, text in program.sources.items()}
        self.top_level = {name: self.absolute(path) for name, path in program.top_level.items()}
        self.guard = guard
        #: Why a global could not be set, by name.
        self.failures: dict[str, Failure] = {}
        self.adapt = adapt
        #: A rehearsal shows each module another `__file__`.
        self.shown_path: Callable[[str], str] = str
        #: A top-level statement that fails ends the import, as it does in a real run.
        self.is_strict = program.rehearsal is not None and program.rehearsal.is_script
        self._marks, self._fragment = marks, program.fragment
        self._watched = program.rehearsal.watched_functions if program.rehearsal else ()
        self._compiled: dict[str, CodeType] = {}
        self._depth = 0

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.root, path))

    def install(self) -> None:
        self.forget()
        sys.meta_path.insert(0, self)
        sys.argv = ["torchlift"]
        vars(builtins).update(__stub__=self._stub, __failed__=self._failed)
        _make_options_optional()

    def forget(self) -> None:
        """The next import runs the project's modules afresh."""
        if any(top in sys.modules for top in self.top_level):  # reading every name makes a fork copy their pages
            for name in [each for each in sys.modules if each.partition(".")[0] in self.top_level]:
                del sys.modules[name]
        self.failures.clear()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        stems = [os.path.join(folder, name.rpartition(".")[2]) for folder in path or ()]
        for stem in [self.top_level[name]] if name in self.top_level else stems:
            script = os.path.dirname(stem)
            if script in self.sources:  # one whose name does not end in `.py` is given as if it held its module
                spec = importlib.machinery.ModuleSpec(name, self, origin=script)
                spec.has_location = True
                return spec
            is_package = any(source.startswith(stem + os.sep) for source in self.sources)
            if is_package or stem + ".py" in self.sources:
                origin = os.path.join(stem, "__init__.py") if is_package else stem + ".py"
                spec = importlib.machinery.ModuleSpec(name, self, origin=origin, is_package=is_package)
                spec.submodule_search_locations = [stem] if is_package else None
                spec.has_location = True
                return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__file__)
        code = self._code(path)
        module.__file__ = self.shown_path(path)
        self._depth += 1
        try:
            if self._depth > 1 or self.adapt:
                exec(code, vars(module))
            else:
                with self.guard.limited(_STATEMENT_SECONDS, may_train=False):
                    exec(code, vars(module))
        finally:
            self._depth -= 1

    def _code(self, path: str) -> CodeType:
        if path not in self._compiled:
            text = self.sources.get(path, "")
            remember_source(path, text)
            self._compiled[path] = self._compile(path, text)
        return self._compiled[path]

    def _compile(self, path: str, text: str) -> CodeType:
        watched = frozenset(name for file, name in self._watched if self.absolute(file) == path)
        return _compiled(path, text, self.is_strict, self.adapt, watched if self._marks else None)

    def add_fragment(self, module: ModuleType) -> None:
        if self._fragment is not None:
            path = self.absolute(FRAGMENT_FILE)
            remember_source(path, self._fragment)
            exec(_compiled_fragment(path, self._fragment, self._marks), vars(module))

    def compile_ahead(self) -> None:
        """Before a fork, so that all the jobs on one text share the work."""
        for path, text in self.sources.items():
            with contextlib.suppress(Exception):  # the job that imports it reports that
                self._compile(path, text)
        if self._fragment is not None:
            with contextlib.suppress(Exception):
                _compiled_fragment(self.absolute(FRAGMENT_FILE), self._fragment, self._marks)

    def _stub(self, name: str) -> Stub:
        error = sys.exc_info()[1]
        if self.is_strict and error and not isinstance(error, ImportError):
            raise error
        if isinstance(error, ModuleNotFoundError) and error.name:
            return Stub(name, Failure(Cause.NOT_INSTALLED, error.name))
        cause = self.failures.get(name.rpartition(".")[2]) or (failure_of(error, self.root) if error else None)
        return Stub(name, cause or Failure(Cause.ONLY_LOGS))

    def _failed(self, *names: str) -> None:
        error = sys.exc_info()[1]
        assert error is not None
        for name in names:
            self.failures.setdefault(name, failure_of(error, self.root, self.failures))


@functools.lru_cache(maxsize=512)
def _compiled(path: str, text: str, is_strict: bool, adapt: Adapter | None, watched: frozenset[str] | None) -> CodeType:
    """Without marks where `watched` is None."""
    tree = ast.parse(text, path)
    tree = _Tolerant(skips_failures=not is_strict).visit(adapt(tree, path) if adapt else tree)
    if watched is not None:
        mark(tree, path, watched)
    return compile(tree, path, "exec", dont_inherit=True)


@functools.lru_cache(maxsize=16)
def _compiled_fragment(path: str, text: str, marks: bool) -> CodeType:
    tree = ast.parse(text, path)
    if marks:
        mark(tree, path)
    return compile(tree, path, "exec", dont_inherit=True)


def is_always_stubbed(name: str) -> bool:
    return any((name + ".").startswith(each + ".") for each in _ALWAYS_STUBBED)


def remember_source(path: str, text: str) -> None:
    """For tracebacks, TorchScript and the compiler, since the text is in no file."""
    linecache.cache[path] = (len(text), None, [line + "\n" for line in text.split("\n")], path)


class _Tolerant(ast.NodeTransformer):
    """A failed import binds stubs; any other top-level statement that fails is noted and skipped."""

    def __init__(self, *, skips_failures: bool) -> None:
        self.is_top_level = skips_failures

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Try) and _only_insists_on_imports(node):
            node.body = [each for statement in node.body for each in self._imports(statement)]
        if isinstance(node, ast.Try) or not isinstance(node, (ast.stmt, ast.Module)):
            return node  # a `try` has its own answer to failure
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            return node if getattr(node, "module", "") == "__future__" else self._imports(node)
        was_top_level = self.is_top_level
        self.is_top_level &= not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef))
        self.generic_visit(node)
        self.is_top_level = was_top_level
        is_docstring = isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call)
        if not was_top_level or isinstance(node, ast.Module) or is_docstring:
            return node
        stored = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        names = [node.name] if hasattr(node, "name") else stored
        return _attempt(node, "BaseException", f"__failed__(*{names!r})")

    def _imports(self, node: Any) -> list[ast.stmt]:
        statements = []
        for alias in node.names:
            package = getattr(node, "module", None)
            single = ast.ImportFrom(package, [alias], node.level) if hasattr(node, "level") else ast.Import([alias])
            full = f"{package}.{alias.name}" if package else alias.name
            local = alias.asname or alias.name.partition(".")[0]
            fallback = "pass" if local == "*" else f"{local} = __stub__({full if alias.asname or package else local!r})"
            if local != alias.name and not alias.asname:  # `import a.b` must not replace a working `a`
                fallback = f"if {local!r} not in globals(): {local} = __stub__({local!r})"
            if is_always_stubbed(full) and not getattr(node, "level", 0):
                statements.append(_located(fallback, node))
            else:
                statements.append(_attempt(ast.copy_location(single, node), "Exception", fallback))
        return statements


def _only_insists_on_imports(attempt: ast.Try) -> bool:
    has_only_imports = all(isinstance(each, (ast.Import, ast.ImportFrom)) for each in attempt.body)
    return has_only_imports and all(isinstance(handler.body[-1], ast.Raise) for handler in attempt.handlers)


def _located(source: str, place: ast.AST) -> Any:
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _attempt(statement: Any, caught: str, fallback: str) -> Any:
    attempt = _located(f"try:\n pass\nexcept {caught}:\n {fallback}", statement)
    attempt.body = [statement]
    return attempt


def _make_options_optional() -> None:
    parse = argparse.ArgumentParser.parse_known_args

    def with_defaults(parser: argparse.ArgumentParser, *arguments: Any, **options: Any) -> Any:
        for action in parser._actions:
            action.required = False
        for group in parser._mutually_exclusive_groups:
            group.required = False
        return parse(parser, *arguments, **options)

    argparse.ArgumentParser.parse_known_args = with_defaults  # type: ignore[method-assign, assignment]
