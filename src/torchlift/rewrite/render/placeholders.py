"""The names that stand for a template's holes while it is parsed, and how operands are put in their place."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from torchlift.rewrite.render import layout

PLACEHOLDER = re.compile(r"_hole_(\w+?)_(\d+)_")
_HOLE = re.compile(r"\$(\w+)")
_MAX_OPERANDS_TRIED = 6
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp)


@dataclass(frozen=True)
class Piece:
    text: str
    #: What the text must parse to: a node, or a list of statements.
    tree: Any
    #: For copied source, the column and indentation that it had.
    column: int | None = None
    indent: str = ""


def placeholder(name: str, index: int) -> str:
    return f"_hole_{name}_{index}_"


def with_placeholders(template: str) -> str:
    return _HOLE.sub(lambda match: placeholder(match[1], 0), template)


def substitute(skeleton: str, pieces: dict[str, Piece], wrapped: Sequence[str], column: int) -> str:
    text, done = "", 0
    for match in PLACEHOLDER.finditer(skeleton):
        text += skeleton[done : match.start()]
        done, piece = match.end(), pieces[match.group()]
        line_start = max(text.rfind("\n"), text.rfind("\r")) + 1
        here = len(text) - line_start + (0 if line_start else column)
        if isinstance(piece.tree, list):
            indent = text[line_start:] if line_start else piece.indent[:column]
            text += layout.reindent(piece.text, piece.indent, indent)
        else:
            is_wrapped = match.group() in wrapped and not _is_whole_argument(skeleton, *match.span(), piece)
            if is_wrapped:
                text += f"({_moved_to(piece, here + 1)})"
            else:
                text += _moved_to(piece, here)
    return text + skeleton[done:]


def _moved_to(piece: Piece, column: int) -> str:
    return piece.text if piece.column is None else layout.realign(piece.text, piece.column, column)


def _is_whole_argument(skeleton: str, start: int, end: int, piece: Piece) -> bool:
    """An operand that needs parentheses in one place of a template needs none in such a place."""
    around = skeleton[:start].rstrip()[-1:] + skeleton[end : end + 1]
    return around in ("()", "(,", ",)") and isinstance(piece.tree, _OPERATIONS)


def parenthesisations(pieces: dict[str, Piece]) -> list[Sequence[str]]:
    """The sets of placeholders whose operands might need parentheses, the smallest first."""
    names = [name for name, piece in pieces.items() if isinstance(piece.tree, ast.expr) and not _is_atom(piece)]
    if len(names) > _MAX_OPERANDS_TRIED:
        return [(), *([name] for name in names), names]
    return [subset for size in range(len(names) + 1) for subset in combinations(names, size)]


def _is_atom(piece: Piece) -> bool:
    is_tight = isinstance(piece.tree, ast.Name | ast.Starred | ast.Slice | ast.List)
    return is_tight and (piece.text.isidentifier() or not isinstance(piece.tree, ast.Name))
