"""How a rule describes a replacement: templates, and the places they go."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Union

Operand = Union[ast.expr, ast.keyword, "Code"]
Hole = Operand | Sequence[Operand] | Sequence[ast.stmt]


@dataclass(frozen=True)
class Code:
    """Python source with `$name` holes. Modules are named in full, and respelled as the file imports them."""

    template: str
    holes: Mapping[str, Hole]


@dataclass(frozen=True)
class Change:
    #: One expression or keyword argument, or consecutive statements.
    nodes: Sequence[ast.AST]
    code: Code
    #: The code goes before the statement and replaces nothing.
    inserts: bool = False
    #: What it inserts is a decorator.
    decorates: bool = False
    #: Its holes take code as it was, where the fix's other changes replace or remove all of that code.
    moves: bool = False


class CannotFix(Exception):
    """The change cannot be made here without breaking one of the engine's guarantees."""


def code(template: str, /, **holes: Hole) -> Code:
    """A hole takes a node or more code. A list fills argument or item places, or stands for statements."""
    return Code(template, holes)


def replace(target: ast.AST | Sequence[ast.stmt], template: str | Code, /, **holes: Hole) -> Change:
    """Replaces an expression, a keyword argument, a statement or a run of statements."""
    nodes = [target] if isinstance(target, ast.AST) else list(target)
    return Change(nodes, Code(template, holes) if isinstance(template, str) else template)


def remove(statement: ast.stmt) -> Change:
    """Removes a statement, and with it any branch that it leaves empty."""
    return replace(statement, "pass")


def insert_before(statement: ast.stmt, template: str, /, **holes: Hole) -> Change:
    return Change([statement], Code(template, holes), inserts=True)


def move_before(statement: ast.stmt, template: str, /, **holes: Hole) -> Change:
    """Inserts code that the fix takes away elsewhere. Only changes to a part of a hole's code show in the copy."""
    return Change([statement], Code(template, holes), inserts=True, moves=True)


def decorate(function: ast.FunctionDef, template: str, /, **holes: Hole) -> Change:
    """As the innermost decorator, since `staticmethod` and the like give nothing that another could wrap."""
    return Change([function], Code(template, holes), inserts=True, decorates=True)
