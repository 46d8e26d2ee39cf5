"""Code that asks which version of a library it runs on keeps its old calls on purpose."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from torchlift.api import Context, Finding, ancestors, find

_Check = Callable[[Any, Context], Finding | None]
_ASKS_FOR_VERSION = re.compile(r"(?i)__version__|torch_?version")


def unless_chosen_by_version(check: _Check) -> _Check:
    @wraps(check)
    def checked(node: ast.AST, context: Context) -> Finding | None:
        finding = check(node, context)
        return None if finding is None or _is_chosen_by_version(node, context) else finding

    return checked


def _is_chosen_by_version(node: ast.AST, context: Context) -> bool:
    for above in ancestors(node):
        if isinstance(above, ast.FunctionDef):
            break
        if isinstance(above, ast.If | ast.IfExp) and _tests_version(above.test, context):
            return True
    return False


def _tests_version(test: ast.expr, context: Context) -> bool:
    parts = [test, *filter(None, map(context.definition, find(test, ast.Name)))]
    probes = (call for part in parts for call in find(part, ast.Call) if call.args)
    probed = (context.resolve(call.args[0]) for call in probes if context.resolve(call.func) == "builtins.hasattr")
    return any(probed) or any(_ASKS_FOR_VERSION.search(ast.unparse(part)) for part in parts)
