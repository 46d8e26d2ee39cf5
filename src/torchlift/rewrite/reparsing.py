"""Parses an edited file again, but for the functions that no edit touched: those move over from the old tree."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from torchlift.analysis.syntax.linking import Index, link
from torchlift.analysis.syntax.scopes import forget_surroundings
from torchlift.analysis.syntax.tree import FUNCTIONS, Function, Module, ancestors, block_of, parent
from torchlift.rewrite.edits import Revision
from torchlift.source.lines import Lines
from torchlift.source.parsing import parse

_STUBS = {ast.FunctionDef: "def _():0", ast.AsyncFunctionDef: "async def _():0"}
_UNPLACED = frozenset({ast.arguments, ast.comprehension, ast.withitem, ast.match_case})


class Reparse:
    """Raises SyntaxError. The old module stays whole until `finish`, and is of no use afterwards."""

    def __init__(self, old: Module, revision: Revision, may_take: bool = True) -> None:
        self._old = old
        #: For each stub in the new tree, the old function that it stands for and how many lines that has moved.
        self._stubs: dict[Function, tuple[Function, int]] = {}
        module = None
        if may_take:
            with suppress(SyntaxError):  # the whole text then says whether it is at fault
                module = self._with_stubs(revision)
        self._module = module or Module(old.path, revision.after)

    def finish(self) -> Module:
        module, old = self._module, self._old.parts
        moved: dict[ast.AST, Function] = {stub: function for stub, (function, _) in self._stubs.items()}
        for stub, (function, shift) in self._stubs.items():
            _put_in_place(function, old[function], shift, stub)
        outline = module.parts[module.tree]
        for kind in outline.keys() & FUNCTIONS:
            outline[kind] = [moved.get(each, each) for each in outline[kind]]
        parts = module.parts.items()
        module.parts = {moved.get(root, root): old[moved[root]] if root in moved else own for root, own in parts}
        for function in moved.values():
            forget_surroundings(function)
        return module

    def _with_stubs(self, revision: Revision) -> Module | None:
        old, text, lines = self._old, revision.after, Lines(revision.after)
        pieces, done, expected = [], 0, {}
        for function, start, end, moved in _untouched(old, revision):
            first = old.lines.line(start)
            line_breaks = "\n" * ((function.end_lineno or 0) - first + 1)
            pieces += [text[done : start + moved], _STUBS[type(function)], line_breaks]
            done, line = end + moved, lines.line(start + moved)
            expected[line] = function, line - first
        module = Module(old.path, text, parse("".join([*pieces, text[done:]])))
        found = {each.lineno: each for each in module.parts if each is not module.tree and not each.decorator_list}
        # An edit elsewhere may have made a function the inner one of another, or part of a string.
        if not expected.keys() <= found.keys():
            return None
        self._stubs = {found[line]: kept for line, kept in expected.items()}
        module.lines = lines
        return module


def _untouched(old: Module, revision: Revision) -> Iterator[tuple[Function, int, int, int]]:
    """Each with where it starts, where its last line ends, and how far the edits before it move it."""
    edits = revision.edits
    ends = [edit.end for edit in edits]
    for function, nodes in old.parts.items():
        if function is old.tree or ast.Global in nodes:
            continue
        start, end = old.span(function)
        end = old.lines.next_line_start(end)
        following = bisect_left(ends, old.lines.line_start(start))
        if following == len(edits):
            yield function, start, end, len(revision.after) - len(revision.before)
        elif edits[following].start > end:
            yield function, start, end, revision.starts[following] - edits[following].start


def _put_in_place(function: Any, nodes: Index, shift: int, stub: Any) -> None:
    block = block_of(stub)
    if shift:
        for node in chain([function], *(each for kind, each in nodes.items() if kind not in _UNPLACED)):
            node.lineno += shift
            node.end_lineno += shift
    block[block.index(stub)] = function
    link(function, parent(stub))
    for above in ancestors(function):
        if getattr(above, "end_lineno", None) == stub.end_lineno:
            above.__dict__.update(end_lineno=function.end_lineno, end_col_offset=function.end_col_offset)
