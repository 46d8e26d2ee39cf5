"""The expressions that a run of a Python 2 program gives their old meaning."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlift.analysis.project.files import Project
from torchlift.analysis.project.python2.dialect import Python2
from torchlift.analysis.syntax.tree import Module, call_taking, find, last_name, parent
from torchlift.analysis.values import Certainty
from torchlift.verify.worker.protocol.programs import Site


def python2_sites(project: Project) -> dict[str, frozenset[Site]]:
    """By the file's name from the root."""
    found = {}
    for module in filter(None, map(project.module, sorted(project.sources.paths))):
        nodes = _expressions(module, Python2(project.sources, module))
        sites = {(each.lineno, each.col_offset, each.end_lineno or 0, each.end_col_offset or 0) for each in nodes}
        if sites:
            found[module.path.relative_to(project.sources.root).as_posix()] = frozenset(sites)
    return found


def _expressions(module: Module, file: Python2) -> Iterator[ast.expr | ast.stmt]:
    if file.certainty is None:
        return
    yield from filter(file.rounded_down, module.nodes(ast.BinOp))
    for division in filter(file.rounded_down, module.nodes(ast.AugAssign)):
        if not any(find(division.target, ast.Call)):  # the worker reads the target twice
            yield division
    if file.certainty is not Certainty.ASSUMED:  # other code may count on the integer
        yield from (each for each in filter(file.gave_float, module.nodes(ast.Call)) if file.at(each))
    for call in filter(file.gave_list, module.nodes(ast.Call)):
        # A list of all the batches of two loaders would only draw their random numbers in another order.
        if last_name(call.func) not in ("zip", "range") or not _is_looped_over(call):
            yield call


def _is_looped_over(node: ast.expr) -> bool:
    while (taker := call_taking(node)) and last_name(taker[0].func) in ("enumerate", "zip", "tqdm"):
        node = taker[0]
    loop = parent(node)
    return isinstance(loop, ast.For | ast.comprehension) and loop.iter is node
