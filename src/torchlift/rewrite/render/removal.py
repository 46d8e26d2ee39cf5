"""Removes statements, keeping their comments and leaving no empty block behind."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from torchlift.analysis.infer.purity import is_pure
from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.tree import Module, block_of, blocks, parent, position
from torchlift.rewrite.edits import Edit
from torchlift.rewrite.render import layout
from torchlift.source.lexing import comments

_SEPARATOR = re.compile(r"[ \t]*;[ \t]*")


def removal_edits(names: Names, module: Module, statements: Collection[ast.stmt]) -> list[Edit]:
    dead = set(statements)
    for statement in statements:
        while isinstance(above := parent(statement), ast.If | ast.With) and _is_emptied(names, above, dead):
            dead.add(statement := above)
    outermost = sorted((each for each in dead if parent(each) not in dead), key=position)
    by_block = {id(block_of(each)): block_of(each) for each in outermost}
    return [edit for block in by_block.values() for edit in _block_edits(module, block, dead)]


def _is_emptied(names: Names, compound: ast.If | ast.With, dead: set[ast.stmt]) -> bool:
    if not all(each in dead for block in blocks(compound) for each in block):
        return False
    match compound:
        case ast.If(test):
            return is_pure(names, test)
        case ast.With([ast.withitem(ast.Call(manager), None)]):
            return names.resolve(manager) == "torch.no_grad"
    return False


def _block_edits(module: Module, block: list[ast.stmt], dead: set[ast.stmt]) -> Iterator[Edit]:
    owner = parent(block[0])
    doomed = [each for each in block if each in dead]
    if len(doomed) == len(block) and not isinstance(owner, ast.Module):
        if isinstance(owner, ast.If) and block is owner.orelse:
            start = module.lines.next_line_start(module.span(owner.body[-1])[1])
            yield _without_lines(module, start, module.span(block[-1])[1], layout.indentation(module, owner))
            return
        stand_in = doomed.pop(0)
        if not isinstance(stand_in, ast.Pass):
            yield Edit(*module.span(stand_in), "pass")
    runs: list[list[ast.stmt]] = []
    for each in doomed:
        is_next = runs and block.index(each) == block.index(runs[-1][-1]) + 1
        if is_next and (not layout.starts_its_line(module, each) or _continues_lines(module, runs[-1], each)):
            runs[-1].append(each)
        else:
            runs.append([each])
    for run in runs:
        yield _without_run(module, block, run)


def _continues_lines(module: Module, run: list[ast.stmt], statement: ast.stmt) -> bool:
    """Whole lines in a row go as one, so that the gaps on both sides of them are seen."""
    is_below = statement.lineno - 1 == run[-1].end_lineno
    return is_below and layout.starts_its_line(module, run[0]) and layout.ends_its_line(module, statement)


def _without_run(module: Module, block: list[ast.stmt], run: list[ast.stmt]) -> Edit:
    start, end = module.span(run[0])[0], module.span(run[-1])[1]
    if not layout.ends_its_line(module, run[-1]):
        separator = _SEPARATOR.match(module.text, end)
        return Edit(start, separator.end() if separator else end, "")
    if not layout.starts_its_line(module, run[0]):
        return Edit(module.span(block[block.index(run[0]) - 1])[1], end, "")
    edit = _without_lines(module, module.lines.line_start(start), end, layout.indentation(module, run[0]))
    return edit if edit.text else _without_surplus_blanks(module, edit, run[0] is block[0], run[-1] is block[-1])


def _without_lines(module: Module, start: int, end: int, indent: str) -> Edit:
    end = module.lines.next_line_start(end)
    newline = module.lines.newline(start)
    return Edit(start, end, "".join(indent + comment + newline for _, comment in comments(module.text[start:end])))


def _without_surplus_blanks(module: Module, edit: Edit, is_first: bool, is_last: bool) -> Edit:
    """A statement between two gaps leaves the wider one, and a block does not start with a gap."""
    lines = module.lines

    def blank_run(line: int, step: int) -> int:
        count = 0
        while 0 < line + count * step < len(lines.starts) and not lines.line_text(line + count * step).strip(" \t"):
            count += 1
        return count

    first, following = lines.line(edit.start), lines.line(edit.end)
    if edit.end != lines.starts[following - 1]:
        return edit
    above, below = blank_run(first - 1, -1), blank_run(following, 1)
    if is_last:
        return Edit(lines.starts[first - 1 - min(above, below)], edit.end, "")
    opens_block = is_first and (first == 1 or lines.line_text(first - 1).rstrip().endswith(":"))
    return Edit(edit.start, lines.starts[following - 1 + (below if opens_block else min(above, below))], "")
