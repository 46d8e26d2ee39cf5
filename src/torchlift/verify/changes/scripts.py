"""The scripts that may lead to a change, and what a run of one should watch and try."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.scopes import scope_for
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    LOOPS,
    Module,
    ancestors,
    blocks,
    find,
    literal,
    parent,
)
from torchlift.verify.changes.units import Unit
from torchlift.verify.worker.protocol.rehearsals import Switch

_MAX_IMPORTERS = 2
_MAX_SWITCHES = 4


def is_script(module: Module) -> bool:
    """Whether running the file does more than define things."""
    return any(map(_does_work, module.tree.body))


def _does_work(statement: ast.stmt) -> bool:
    if isinstance(statement, (ast.ClassDef, *FUNCTIONS)):
        return False
    if isinstance(statement, LOOPS):
        return any(find(statement, ast.Call))
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    calls_own = is_call and any(isinstance(call.func, ast.Name) for call in find(statement, ast.Call))
    return calls_own or any(_does_work(each) for block in blocks(statement) for each in block)


def is_imported(project: Project, path: Path) -> bool:
    return bool(project.sources.importers.get(path))


def importing_scripts(project: Project, path: Path) -> list[Path]:
    """The nearest, and of those the ones that train first, since the others usually need what they save."""
    modules = (project.module(each) for each in project.sources.dependents(path) - {path})
    scripts = [each for each in modules if each and is_script(each)]
    direct = project.sources.importers.get(path, set())
    scripts.sort(key=lambda each: ("backward" not in each.attributes, each.path not in direct, each.path))
    return [each.path for each in scripts[:_MAX_IMPORTERS]]


def shared_globals(old: Module, new: Module) -> list[str]:
    """The variables that both versions set. One that only a single version has is a detail of that version."""

    def variables(module: Module) -> set[str]:
        bindings = scope_for(module.tree).bindings
        declared = {name for each in module.nodes(ast.Global) for name in each.names}
        return declared | {name for name, nodes in bindings.items() if any(isinstance(n, ast.Name) for n in nodes)}

    return sorted(variables(old) & variables(new))


def switches(units: Iterable[Unit]) -> tuple[Switch, ...]:
    """The attributes that the branches around the changes test, any of which may be an option."""
    statements = (statement for unit in units for hunk in unit.hunks for statement in hunk.old)
    nodes = (node for each in statements for node in (*ancestors(each), *find(each, ast.stmt), *find(each, ast.IfExp)))
    tests = (node.test for node in nodes if isinstance(node, ast.If | ast.IfExp))
    return tuple(dict.fromkeys(switch for test in tests for switch in _switches_in(test)))[:_MAX_SWITCHES]


def _switches_in(test: ast.expr) -> Iterator[Switch]:
    for attribute in find(test, ast.Attribute):
        above = parent(attribute)
        if isinstance(above, ast.Compare):
            texts = (literal(each) for each in find(above, ast.Constant))
            yield from (Switch(attribute.attr, text) for text in texts if isinstance(text, str))
        elif attribute is test or isinstance(above, ast.BoolOp | ast.UnaryOp):
            yield Switch(attribute.attr)
