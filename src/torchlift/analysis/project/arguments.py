"""Which parameter of a project function each argument of a call goes to."""

from __future__ import annotations

import ast

from torchlift.analysis.project.classes import receiver_of
from torchlift.analysis.syntax.tree import Function


def bind(function: Function, call: ast.Call) -> dict[ast.arg, ast.expr | None] | None:
    """The argument for each parameter that the call gives one; None for one that a `*` may fill. None on a misfit."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    if receiver_of(function):
        positional = positional[1:]
    bound: dict[ast.arg, ast.expr | None] = {}
    for index, given in enumerate(call.args):
        if isinstance(given, ast.Starred):
            bound.update(dict.fromkeys(positional[index:]))
            break
        if index < len(positional):
            bound[positional[index]] = given
        elif arguments.vararg is None:
            return None
    by_name = {parameter.arg: parameter for parameter in (*positional, *arguments.kwonlyargs)}
    for named in call.keywords:
        if named.arg is None:
            bound = {**dict.fromkeys(by_name.values()), **bound}
        elif named.arg in by_name:
            bound[by_name[named.arg]] = named.value
        elif arguments.kwarg is None:
            return None
    return bound
