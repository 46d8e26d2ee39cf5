"""Statements that only tell a person something."""

from __future__ import annotations

import ast

from torchlift.api import Context, Kind, last_name, vocabulary

LEVELS = vocabulary.words("debug info warn warning error critical exception warning_once info_once warning_advice")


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
