"""Code that asks which version of a library it runs on keeps its old calls on purpose."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from torchlift.api import Context, Finding, contains, find, frames, function_of, last_name, same_tree

_Check = Callable[[Any, Context], Finding | None]
_ASKS_FOR_VERSION = re.compile(r"(?i)__version__|torch_?(?:vision_?)?version|version_info")
_REMOVAL_ERRORS = re.compile(r"\b(?:Import|ModuleNotFound|Attribute|Type)Error")


def unless_chosen_by_version(check: _Check) -> _Check:
    @wraps(check)
    def checked(node: ast.AST, context: Context) -> Finding | None:
        finding = check(node, context)
        return None if finding is None or _is_chosen_by_version(node, context) else finding

    return checked


def _is_chosen_by_version(node: ast.AST, context: Context) -> bool:
    return any(function_of(each) is function_of(node) for each in context.branches_around(node, _tests_version))


def _tests_version(test: ast.expr, context: Context) -> bool:
    parts = [test, *filter(None, map(context.definition, find(test, ast.Name)))]
    probes = (call for part in parts for call in find(part, ast.Call) if call.args)
    probed = (context.resolve(call.args[0]) for call in probes if context.resolve(call.func) == "builtins.hasattr")
    return any(probed) or any(_ASKS_FOR_VERSION.search(ast.unparse(part)) for part in parts)


def unless_guarded(check: _Check) -> _Check:
    """For what raises today: also leaves alone code that catches the error, or is itself the second attempt."""

    @wraps(check)
    def checked(node: ast.AST, context: Context) -> Finding | None:
        finding = check(node, context)
        return None if finding is None or (is_guarded(node, context) and not context.seen(node)) else finding

    return checked


def is_guarded(node: ast.AST, context: Context) -> bool:
    function = function_of(node)
    for above in frames(node):
        if above is function:
            break
        if isinstance(above, ast.Try) and not any(contains(each, node) for each in above.finalbody):
            if _expects_removal(above):
                return True
    probing = (each for each in context.branches_around(node, _probes) if function_of(each) is function)
    return any(_asks_the_object(each.test, node) for each in probing) or _is_chosen_by_version(node, context)


def _probes(test: ast.expr, context: Context) -> bool:
    return any(last_name(each.func) == "hasattr" for each in find(test, ast.Call))


def _asks_the_object(test: ast.expr, node: ast.AST) -> bool:
    """As in `x.tobytes() if hasattr(x, "tobytes") else x.tostring()`."""
    member = node.func if isinstance(node, ast.Call) else node
    probes = (each for each in find(test, ast.Call) if last_name(each.func) == "hasattr" and each.args)
    return isinstance(member, ast.Attribute) and any(same_tree(each.args[0], member.value) for each in probes)


def _expects_removal(attempt: ast.Try) -> bool:
    caught = [ast.unparse(each.type) if each.type else "BaseException" for each in attempt.handlers]
    if any(_REMOVAL_ERRORS.search(each) for each in caught):
        return True
    # A bare `except` around imports is a fallback. Around other code it is there for something else.
    is_importing = all(isinstance(each, ast.Import | ast.ImportFrom) for each in attempt.body[:1])
    return is_importing and not {"Exception", "BaseException"}.isdisjoint(caught)
