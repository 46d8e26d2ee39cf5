"""Follows a value to the variables, attributes and parameters that it is given to."""

from __future__ import annotations

import ast

from torchlift.api import Context, call_taking, find, parent, root_of


def next_reads(node: ast.expr, context: Context) -> list[ast.expr] | None:
    """Where this very value is read next. None if it is not handed on, or only to a library.

    An attribute is known by its name within the file, and so is a keyword that goes to an unknown callee: that may be a
    layer's `forward`, or make an object with such an attribute.
    """
    match parent(node):
        case ast.Assign([ast.Attribute(_, name)]):
            return _attribute_reads(node, name, context)
        case ast.Assign([ast.Name()]):
            return context.readers(node)
        case ast.IfExp(test) as choice if test is not node:
            return [choice]
    taker = call_taking(node)
    if taker is None or context.resolve(taker[0].func):
        return None
    call, place = taker
    parameters = [parameter for parameter, given in context.passed(call).items() if given is node]
    if parameters:
        return context.readers(parameters[0])
    if not isinstance(place, str):
        return None
    forwards = (each for each in find(root_of(node), ast.FunctionDef) if each.name == "forward")
    named = (each for forward in forwards for each in find(forward.args, ast.arg) if each.arg == place)
    return [*_attribute_reads(node, place, context), *(read for each in named for read in context.readers(each) or ())]


def _attribute_reads(place: ast.AST, name: str, context: Context) -> list[ast.expr]:
    return [each for each in context.attributes(place, name) if isinstance(each.ctx, ast.Load)]
