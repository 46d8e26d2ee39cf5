"""Imports the installed packages that a job needs before its fork, so that other jobs share the cost."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import os
import sys
from typing import Any, Iterator, NamedTuple
from unittest import mock

import torch

from .protocol.jobs import CheckOperator, Compile, Job, ProgramTask
from .sandbox import accelerator
from .sandbox.guard import Guard
from .sandbox.loading import is_always_stubbed


class Needs(NamedTuple):
    #: Each imports one name.
    statements: tuple[str, ...]
    is_on_accelerator: bool
    #: The compiler has warmed up in the worker by then, which an earlier fork lacks.
    compiles: bool


def needs_of(job: Job[Any]) -> Needs | None:
    """None where nothing is to be gained, or the packages must meet the real compilers."""
    task = job.task
    # Only Linux shows whether an import has left a thread behind, which no fork would have.
    if sys.platform != "linux" or not isinstance(task, ProgramTask):
        return None
    if task.conditions.jit or task.conditions.has_portable_draws or isinstance(task, CheckOperator):
        return None
    found = [each for text in task.program.sources.values() for each in _opening_imports(text)]
    statements = [text for package, text in found if package not in task.program.top_level and _is_costly(package)]
    if not statements:
        return None
    return Needs(tuple(dict.fromkeys(statements)), task.place.is_accelerator, isinstance(task, Compile))


def import_ahead(needs: Needs, job: Job[Any]) -> bool:
    """As the job itself would. False if this process may not be forked afterwards."""
    if not needs.is_on_accelerator:
        accelerator.hide()
    guard = Guard(job.folders)
    guard.watch()
    with _without_compilers(), mock.patch("builtins.input", side_effect=EOFError):
        for statement in needs.statements:
            with contextlib.suppress(Exception):  # the job tries again, and says what is wrong
                exec(compile(statement, guard.project + "<imports>", "exec"), {})
    return len(os.listdir("/proc/self/task")) == 1


@contextlib.contextmanager
def _without_compilers() -> Iterator[None]:
    def unchanged(target: Any = None, *_: Any, **__: Any) -> Any:
        return unchanged if target is None else target

    with mock.patch.multiple(torch.jit, script=unchanged, script_method=unchanged, trace=unchanged):  # noqa: SIM117
        with mock.patch.object(torch, "compile", unchanged, create=True):
            yield


@functools.lru_cache(maxsize=512)
def _opening_imports(text: str) -> list[tuple[str, str]]:
    """Each with its package. Only those before any other work, which could bear on them: setting a backend, say."""
    found = []
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        for statement in ast.parse(text).body:
            if isinstance(statement, ast.Import):
                found += [(each.name, f"import {each.name}") for each in statement.names]
            elif isinstance(statement, ast.ImportFrom):
                module, names = statement.module, [] if statement.level else statement.names
                found += [(f"{module}.{each.name}", f"from {module} import {each.name}") for each in names]
            elif not _is_idle(statement):
                break
    return [(name.partition(".")[0], source) for name, source in found if not is_always_stubbed(name)]


def _is_idle(statement: ast.stmt) -> bool:
    """A text, or what is left of a statement that was blanked."""
    return isinstance(statement, ast.Expr) and not any(isinstance(each, ast.Call) for each in ast.walk(statement))


@functools.lru_cache(maxsize=None)
def _is_costly(package: str) -> bool:
    if package in sys.modules or package in getattr(sys, "stdlib_module_names", ()):
        return False
    return importlib.util.find_spec(package) is not None
