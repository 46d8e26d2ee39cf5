"""Statements that only tell a person something."""

from __future__ import annotations

import ast

from torchlift.api import Context, Kind, dotted, find, last_name, vocabulary
from torchlift_codemods._shared import receiver

LEVELS = vocabulary.words("debug info warn warning error critical exception warning_once info_once warning_advice")
_RECORDING = vocabulary.words("append add_scalar")


def message_function(statement: ast.AST, context: Context) -> str | None:
    """`builtins.print`, `warnings.warn`, a function of `logging`, or `logger` for a logger's method."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or last_name(call.func) not in LEVELS | {"print"}:
        return None
    name = context.resolve(call.func) or ""
    if name in ("builtins.print", "warnings.warn") or name.rpartition(".")[0] == "logging":
        return name
    if not isinstance(call.func, ast.Attribute) or call.func.attr == "print" or not call.args:
        return None
    takes_text = (
        context.value(call.args[0]).only(Kind.STRING) or last_name(getattr(call.args[0], "func", call)) == "format"
    )
    return "logger" if takes_text and not context.value(call.func.value).may_be(Kind.TENSOR | Kind.MODULE) else None


def is_message(statement: ast.AST, context: Context) -> bool:
    return message_function(statement, context) is not None


def log_of(statement: ast.stmt) -> ast.expr | None:
    """The container or attribute that this statement does nothing but put a tensor's number into."""
    match statement:
        case ast.Assign([ast.Subscript(log)], value) | ast.Assign([ast.Attribute() as log], value):
            pass
        case ast.Expr(ast.Call(ast.Attribute(log, method)) as value) if method in _RECORDING:
            pass
        case _:
            return None
    return log if dotted(log) and any(receiver(each, "item") for each in find(value, ast.Call)) else None
