"""Parses a piece of code as it would read in its place. None stands for a syntax error."""

from __future__ import annotations

import ast
from functools import lru_cache

from torchlift.source.parsing import parse

#: A longer text is hardly asked for again, and its tree takes a hundred times its size.
_MAX_CHARACTERS_KEPT = 2000


def parse_statements(text: str, indent: str) -> list[ast.stmt] | None:
    return (_kept_statements if len(text) <= _MAX_CHARACTERS_KEPT else _statements)(text, indent)


def _statements(text: str, indent: str) -> list[ast.stmt] | None:
    try:
        body = parse(f"if 1:\n{indent}{text}" if indent else text).body
    except SyntaxError:
        return None
    if not indent:
        return body
    return body[0].body if len(body) == 1 and isinstance(body[0], ast.If) else None


#: A rule's skeletons come again and again; nothing changes the trees.
_kept_statements = lru_cache(maxsize=256)(_statements)


def parse_expression(text: str, is_bracketed: bool) -> ast.expr | None:
    match parse_statements(f"({text})" if is_bracketed else f"_ = {text}", ""):
        case [ast.Expr(value) | ast.Assign([_], value)]:
            return value
    # Python 2's `print` statement stands for a call, and parses only as a statement.
    match parse_statements(text, "") if text.startswith("print") else None:
        case [ast.Expr(value)]:
            return value
    return None


def parse_keyword(text: str) -> ast.keyword | None:
    call = parse_expression(f"f({text})", False)
    return call.keywords[0] if isinstance(call, ast.Call) and len(call.keywords) == 1 and not call.args else None
