"""Reads the names in a template, and lays it out with the file's spellings and indentation."""

from __future__ import annotations

import ast
from functools import lru_cache

from torchlift.analysis.syntax.scopes import bound_name
from torchlift.analysis.syntax.tree import dotted, walk
from torchlift.rewrite.changes import Change, Code
from torchlift.rewrite.render.placeholders import PLACEHOLDER, with_placeholders


@lru_cache(maxsize=1024)
def free_names(template: str) -> frozenset[str]:
    """The dotted names that the template itself reads, each at full length."""
    names, inner = set(), set()
    for node in walk(ast.parse(with_placeholders(template))):
        name = dotted(node)
        if name and node not in inner and not _is_stored(node) and not PLACEHOLDER.match(name):
            names.add(name)
        if name and isinstance(node, ast.Attribute):
            inner.add(node.value)
    return frozenset(names)


def bound_names(change: Change) -> set[str]:
    """The variables, parameters, definitions and imports that the change brings."""
    code, target = change.code, change.nodes[0]
    if isinstance(getattr(target, "ctx", None), ast.Store):  # it renames the target of an assignment
        return {name for name in free_names(code.template) if name.isidentifier()}
    return _bound_in(code, isinstance(target, ast.stmt))


def keyword_argument(code: Code) -> tuple[str, Code] | None:
    """The name and the value, for code such as `dim=$axis`."""
    name, equals, value = code.template.partition("=")
    if equals and name.isidentifier() and not value.startswith("="):
        return name, Code(value, code.holes)
    return None


@lru_cache(maxsize=1024)
def lay_out(
    template: str, counts: tuple[tuple[str, int], ...], spelling: tuple[tuple[str, str], ...], unit: str
) -> str:
    """`counts` gives the length of each list hole, and `unit` one level of indentation."""
    text = with_placeholders(template)
    if not _needs_libcst(template, counts, spelling):
        return text
    from torchlift.rewrite.render.transformer import transformed

    return transformed(text, dict(counts), dict(spelling), unit)


def _needs_libcst(template: str, counts: tuple[tuple[str, int], ...], spelling: tuple[tuple[str, str], ...]) -> bool:
    return "\n" in template or bool(counts) or any(name != spelled for name, spelled in spelling)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


@lru_cache(maxsize=1024)
def _bound_by(template: str) -> frozenset[str]:
    nodes = walk(ast.parse(with_placeholders(template)))
    binders = (node for node in nodes if _is_stored(node) or not isinstance(node, ast.Name))
    return frozenset(filter(None, map(bound_name, binders)))


def _bound_in(code: Code, is_statement: bool) -> set[str]:
    if not is_statement and (argument := keyword_argument(code)):
        code = argument[1]
    found = set(_bound_by(code.template))
    for name, hole in code.holes.items():
        if f"${name}" in code.template:
            for item in [hole] if isinstance(hole, ast.AST | Code) else hole:
                if isinstance(item, Code):
                    found |= _bound_in(item, is_statement=False)
    return found
