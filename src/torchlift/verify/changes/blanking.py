"""Blanks the top-level statements that a slice does not keep, and leaves each line where it was."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, pairwise

from torchlift.analysis.syntax.tree import FUNCTIONS, LOOPS, Module, blocks, find, remembered
from torchlift.rewrite.edits import Edit
from torchlift.source.cells import is_notebook


def blanking_edits(module: Module, kept: set[ast.AST]) -> Iterator[Edit]:
    """Most of a long file goes, so whole runs of statements become empty lines."""
    alone = _on_own_lines(module.tree)
    for is_emptied, group in groupby(module.tree.body, lambda each: each in alone and each not in kept):
        run = list(group)
        if is_emptied:
            start, end = module.span(run[0])[0], module.lines.line_end(module.span(run[-1])[1])
            yield Edit(start, end, "\n" * (module.lines.line(end) - module.lines.line(start)))
        else:
            yield from _one_by_one(module, run, kept)


def misplaced_futures(module: Module) -> Iterator[Edit]:
    """All that has to go from a file that is run whole."""
    futures = filter(_is_future, module.tree.body) if is_notebook(module.path) else ()
    return _one_by_one(module, futures, set())


@remembered
def _on_own_lines(tree: ast.Module) -> set[ast.stmt]:
    """Texts and `__future__` imports aside, since they stay."""
    sharing = {each for a, b in pairwise(tree.body) if a.end_lineno == b.lineno or b.col_offset for each in (a, b)}
    return {each for each in tree.body if each not in sharing and not _is_text(each) and not _is_future(each)}


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def _one_by_one(module: Module, statements: Iterable[ast.stmt], kept: set[ast.AST]) -> Iterator[Edit]:
    for statement in statements:
        start, end = module.span(statement)
        is_future = _is_future(statement)
        if is_future and is_notebook(module.path):  # any cell may have one, but a module only at its top
            kept, is_future = kept - {statement}, False
        is_divisible = blocks(statement) and not isinstance(statement, (ast.ClassDef, *FUNCTIONS, *LOOPS))
        if is_divisible and (statement in kept or module.text.startswith("elif", start)):
            if isinstance(statement, ast.If) and any(name.id == "__name__" for name in find(statement.test, ast.Name)):
                yield Edit(*module.span(statement.test), "True")
            yield from _one_by_one(module, chain(*blocks(statement)), kept)
        elif statement not in kept and not is_future and not _is_text(statement):
            yield Edit(start, end, "(" + "\n" * (module.lines.line(end) - module.lines.line(start)) + ")")
