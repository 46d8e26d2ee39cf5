"""Code that knows of both Pythons, and so needs no conversion."""

from __future__ import annotations

import ast
import re

from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    ancestors,
    block_of,
    contains,
    frames,
    last_name,
    module_of,
    remembered,
    statement_of,
    walk,
)
from torchlift.source.lexing import code_only

_VERSION_TEST = (
    r"version_info|sys\.version\b|hexversion|python_version|(?i:(?<![a-z])(?:is)?py(?:thon)?_?(?:[23]|ver|major))"
    r"|\bis (?:not )?bytes\b|\bbytes (?:is|[=!]=)|hasattr\(.*['\"](?:iter(?:items|keys|values)|has_key|next|unicode)"
)
_MISSING = frozenset({"NameError", "ImportError", "ModuleNotFoundError"})


def is_guarded(node: ast.AST) -> bool:
    """Whether a test of the version, or an attempt with a fallback, decides if the node runs."""
    for above in (node, *frames(node)):
        if isinstance(above, FUNCTIONS) and above.name in ("__long__", "__unicode__"):  # Python 3 calls neither
            return True
        if isinstance(above, ast.Try) and _is_probe(above, node):
            return True
    return _may_test_version(module_of(node).tree) and any(map(_depends_on_version, (node, *ancestors(node))))


@remembered
def _may_test_version(tree: ast.Module) -> bool:
    return re.search(_VERSION_TEST, module_of(tree).text) is not None


def _depends_on_version(node: ast.AST) -> bool:
    if isinstance(node, ast.If | ast.IfExp) and _tests_version(node.test):
        return True
    if isinstance(node, ast.BoolOp):
        return _tests_version(node.values[0])
    return isinstance(node, ast.stmt) and not isinstance(node, FUNCTIONS) and _follows_exit(node)


def knows_both(text: str) -> bool:
    """Whether the file asks anywhere which Python runs it. Not all of its guards can be told from other tests."""
    return re.search(_VERSION_TEST, code_only(text)) is not None


def _tests_version(test: ast.expr) -> bool:
    return re.search(_VERSION_TEST, module_of(test).source(test)) is not None


def _is_probe(attempt: ast.Try, node: ast.AST) -> bool:
    if any(contains(each, node) for each in attempt.finalbody):
        return False
    caught = {last_name(part) for each in attempt.handlers if each.type for part in walk(each.type)}
    if not caught.isdisjoint(_MISSING) or ("AttributeError" in caught and isinstance(node, ast.Attribute)):
        return True
    catches_all = "Exception" in caught or any(each.type is None for each in attempt.handlers)
    return catches_all and all(map(_only_looks_up, attempt.body)) and _only_looks_up(statement_of(node))


def _only_looks_up(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr | ast.Assign):
        return all(not isinstance(each, ast.Call | ast.BinOp | ast.Subscript) for each in walk(statement.value))
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _follows_exit(statement: ast.stmt) -> bool:
    """As after `if PY3: return text`."""
    block = block_of(statement)
    earlier = (each for each in block[: block.index(statement)] if isinstance(each, ast.If))
    return any(isinstance(each.body[-1], ast.Return) and _tests_version(each.test) for each in earlier)
