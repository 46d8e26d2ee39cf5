"""Adds import statements, and drops names from them."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import Any

from torchlift.analysis.syntax.tree import (
    Module,
    literal,
    parent,
    position,
)
from torchlift.rewrite.edits import Edit
from torchlift.source.lexing import comments


def added(module: Module, text: str, root: str, place: ast.AST) -> Edit:
    """Puts the statement `text`, which imports from the package `root`, at the top level above this place."""
    body, lines = module.tree.body, module.lines
    has_docstring = isinstance(body[0], ast.Expr) and isinstance(literal(body[0].value), str)
    earlier = [each for each in body if (each.end_lineno or 0) < position(place)[0]]
    imports = [each for each in earlier if isinstance(each, ast.Import | ast.ImportFrom)]
    for each in imports:
        # Beside its own package, since an earlier place may come before a line that sets up `os.environ`.
        if _packages(each)[0] == root and each.col_offset == 0:
            offset = module.span(each)[0]
            return Edit(offset, offset, text + lines.newline(offset))
    first = 1 if has_docstring else 0
    leading = [each for index, each in enumerate(imports, first) if body[index] is each]
    above = [*earlier[:first], *leading]
    offset = lines.next_line_start(module.span(above[-1])[1]) if above else module.span(body[0])[0]
    return Edit(offset, offset, text + lines.newline(offset))


def without_aliases(module: Module, statement: ast.Import | ast.ImportFrom, dropped: Collection[ast.AST]) -> Edit:
    """Drops some of an import's names, keeping its layout and its comments."""
    import libcst

    start, end = module.span(statement)
    source, newline = module.text[start:end], module.lines.newline(start)
    parsed = libcst.parse_module(source, libcst.PartialParserConfig(default_newline=newline))
    node: Any = libcst.ensure_type(parsed.body[0], libcst.SimpleStatementLine).body[0]
    kept = [alias for alias, own in zip(node.names, statement.names, strict=True) if own not in dropped]
    if statement.names[-1] in dropped:
        comma, own = node.names[-1].comma, kept[-1].comma.whitespace_after
        if isinstance(own, libcst.ParenthesizedWhitespace) and own.first_line.comment:
            is_closed_below = isinstance(getattr(comma, "whitespace_after", None), libcst.ParenthesizedWhitespace)
            ending = comma.whitespace_after if is_closed_below else own
            comma = libcst.Comma(whitespace_after=ending.with_changes(first_line=own.first_line))
        kept[-1] = kept[-1].with_changes(comma=comma)
    text = parsed.code_for_node(node.with_changes(names=kept))
    surviving = [comment for _, comment in comments(text)]
    lost = [comment for _, comment in comments(source) if comment not in surviving]
    return Edit(start, end, "".join(comment + newline + module.lines.indentation(start) for comment in lost) + text)


def is_optional(module: Module, root: str) -> bool:
    """Whether the file imports the package, but never plainly at its top level."""
    statements: list[ast.Import | ast.ImportFrom] = [*module.nodes(ast.Import), *module.nodes(ast.ImportFrom)]
    own = [each for each in statements if root in _packages(each)]
    return bool(own) and not any(isinstance(parent(each), ast.Module) for each in own)


def _packages(statement: ast.Import | ast.ImportFrom) -> list[str]:
    names = [statement.module or ""] if isinstance(statement, ast.ImportFrom) else [a.name for a in statement.names]
    return [name.partition(".")[0] for name in names]
