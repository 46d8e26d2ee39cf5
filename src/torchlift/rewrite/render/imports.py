"""Spells outside names as the file imports them, and adds and drops imports."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Collection
from typing import Any

from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.flow import bindings_of, dominates
from torchlift.analysis.syntax.scopes import Scope, scope_of
from torchlift.analysis.syntax.tree import (
    Module,
    block_of,
    find,
    function_of,
    literal,
    module_of,
    parent,
    position,
    statement_of,
)
from torchlift.rewrite.changes import CannotFix
from torchlift.rewrite.edits import Edit
from torchlift.rewrite.render.templates import MODULES
from torchlift.source.lexing import comments

_USUAL_ALIASES = {"numpy": "np"}


def spell(names: Names, name: str, place: ast.AST) -> tuple[str, Edit | None]:
    """How to write a dotted name at this place, with the import that it needs, if any."""
    root = name.partition(".")[0]
    scope = scope_of(place)
    if root not in MODULES:
        if hasattr(builtins, root) and scope.owner(root) is not None:
            raise CannotFix(f"the builtin `{root}` is shadowed here")
        return name, None
    visible = _visible_imports(names, name, scope, place)
    is_submodule = name.startswith("collections.abc") and "collections.abc" not in module_of(place).text
    if visible and not is_submodule:
        longest = max(visible, key=len)
        return visible[longest] + name[len(longest) :], None
    alias = _USUAL_ALIASES.get(root, root)
    owner = scope.owner(alias)
    if owner is not None and (owner.outer or any(names.follow(b) != [root] for b in owner.all_bindings(alias))):
        raise CannotFix(f"the name `{alias}` means something else here")
    if root not in sys.stdlib_module_names and _is_optional(module_of(place), root):
        raise CannotFix(f"this file imports `{root}` only in places, so a new import could stop it from loading")
    statement = f"import {root}{'.abc' * is_submodule}" if alias == root else f"import {root} as {alias}"
    return alias + name[len(root) :], _import_edit(module_of(place), statement, root, place)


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


def _visible_imports(names: Names, name: str, scope: Scope, place: ast.AST) -> dict[str, str]:
    """What this place calls the dotted name, or each package that leads to it."""
    found: dict[str, str] = {}
    current: Scope | None = scope
    while current is not None:
        for local, bindings in current.imports.items():
            meaning = names.imported(current, local)
            if meaning and f"{name}.".startswith(f"{meaning}.") and scope.owner(local) is current:
                if any(_has_run(each, place) for each in bindings):
                    found.setdefault(meaning, local)
        current = current.outer
    return found


def _has_run(alias: ast.AST, place: ast.AST) -> bool:
    statement = parent(alias)
    assert statement is not None
    if dominates(statement, place):
        return True
    holder = parent(statement)
    is_plain = isinstance(holder, ast.Module | ast.Try)
    if isinstance(holder, ast.If) and isinstance(parent(holder), ast.Module):
        return _is_relied_on(block_of(statement_of(alias)), place)
    return is_plain and (position(statement) < position(place) or scope_of(place).outer is not None)


def _is_relied_on(block: list[ast.stmt], place: ast.AST) -> bool:
    """Whether the place's function already needs a name that this block alone binds, as under `if has_torch():`."""
    function = function_of(place)
    names = (name for statement in function.body for name in find(statement, ast.Name)) if function else ()
    # An annotation may name what only a type checker imports.
    run = (name for name in names if not isinstance(statement_of(name), ast.AnnAssign))
    return any((bound := bindings_of(name)) and all(parent(each) in block for each in bound) for name in run)


def _is_optional(module: Module, root: str) -> bool:
    """Whether the file imports the package, but never plainly at its top level."""
    statements: list[ast.Import | ast.ImportFrom] = [*module.nodes(ast.Import), *module.nodes(ast.ImportFrom)]
    own = [each for each in statements if root in _packages(each)]
    return bool(own) and not any(isinstance(parent(each), ast.Module) for each in own)


def _packages(statement: ast.Import | ast.ImportFrom) -> list[str]:
    names = [statement.module or ""] if isinstance(statement, ast.ImportFrom) else [a.name for a in statement.names]
    return [name.partition(".")[0] for name in names]


def _import_edit(module: Module, text: str, root: str, place: ast.AST) -> Edit:
    body, lines = module.tree.body, module.lines
    has_docstring = isinstance(body[0], ast.Expr) and isinstance(literal(body[0].value), str)
    earlier = [each for each in body if (each.end_lineno or 0) < position(place)[0]]
    imports = [each for each in earlier if isinstance(each, ast.Import | ast.ImportFrom)]
    for each in imports:
        # Beside its own package, since an earlier place may come before a line that sets up `os.environ`.
        if _packages(each)[0] == root and each.col_offset == 0:
            offset = module.span(each)[0]
            return Edit(offset, offset, text + lines.newline(offset))
    leading = [each for index, each in enumerate(imports) if body[index + has_docstring] is each]
    anchor = leading[-1] if leading else body[0] if has_docstring and earlier else None
    offset = lines.next_line_start(module.span(anchor)[1]) if anchor else module.span(body[0])[0]
    return Edit(offset, offset, text + lines.newline(offset))
