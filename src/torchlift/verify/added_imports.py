"""Checks the imports that a change adds. They get no stand-in: the original did without them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.syntax.scopes import scope_for
from torchlift.analysis.syntax.tree import Module, ancestors
from torchlift.verify.changes.units import unit_at
from torchlift.verify.judge.reasons import Advice, ImportFails
from torchlift.verify.judge.verdicts import FunctionResult, Verdict
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.jobs import Import

Statement = ast.Import | ast.ImportFrom


def failing_imports(session: Session, old: Inference, new: Inference, path: Path) -> Iterator[FunctionResult]:
    """A result for each, under the function that holds it."""
    before, after = old.project.load(path), new.project.load(path)
    known = {text for _, _, text in _imports(before)}
    packages = {_package(statement, alias) for statement, alias, _ in _imports(before)}
    for statement, alias, text in _imports(after):
        if text in known or any(isinstance(each, ast.Try | ast.If) for each in ancestors(statement)):
            continue
        result = FunctionResult(path, unit_at(after, statement.lineno), statement.lineno, Verdict.DIFFERS)
        package = _package(statement, alias)
        if package is None or new.project.sources.locate(path, package):
            if _is_missing_from_project(new, path, statement, alias):
                result.reason = ImportFails(text, None)
        elif failure := _failure(session, text):
            result.reason = ImportFails(text, failure)
            if failure.cause is not Cause.RAISED and (package in packages or failure.cause is not Cause.NOT_INSTALLED):
                # The original could not be imported here either, or nothing was learnt.
                result.verdict, result.advice = Verdict.NOT_RUN, Advice.INSTALL if package in packages else None
        if result.reason:
            yield result


def _imports(module: Module) -> Iterator[tuple[Statement, ast.alias, str]]:
    """Each name on its own, with the statement that would import just that."""
    for plain in module.nodes(ast.Import):
        yield from ((plain, alias, f"import {alias.name}") for alias in plain.names)
    for taken in module.nodes(ast.ImportFrom):
        source = "." * taken.level + (taken.module or "")
        yield from ((taken, alias, f"from {source} import {alias.name}") for alias in taken.names)


def _package(statement: Statement, alias: ast.alias) -> str | None:
    """None for a relative import."""
    if isinstance(statement, ast.Import):
        return alias.name.partition(".")[0]
    return None if statement.level else (statement.module or "").partition(".")[0]


def _is_missing_from_project(new: Inference, path: Path, statement: Statement, alias: ast.alias) -> bool:
    if isinstance(statement, ast.Import):
        return new.project.sources.locate(path, alias.name) is None
    source = new.names.imported_from(statement)
    if not isinstance(source, Path):
        return True
    module = new.project.module(source)
    may_hold_anything = module is not None and {"*", "__getattr__"} & scope_for(module.tree).bindings.keys()
    return alias.name != "*" and not may_hold_anything and not new.names.member(source, alias.name)


def _failure(session: Session, statement: str) -> Failure | None:
    reply = session.run(Import(statement))
    return reply if isinstance(reply, Failure) else None
