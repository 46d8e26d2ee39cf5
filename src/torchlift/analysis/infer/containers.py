"""The values of lists, tuples and dicts: as they are written, and with what is put into them later."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from torchlift.analysis.infer.arithmetic import element_of
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.syntax.tree import method_call, parent
from torchlift.analysis.values import NOTHING, OBJECT, UNKNOWN, Kind, Value, join, sequence, tuple_of


def container_value(evaluator: Evaluator, node: ast.AST) -> Value:
    match node:
        case ast.Tuple(items) | ast.List(items):
            if len(items) <= 16 and not any(isinstance(item, ast.Starred) for item in items):
                return tuple_of(*map(evaluator.value, items)).but(is_list=isinstance(node, ast.List))
            return sequence(join(map(evaluator.value, items))).but(is_list=isinstance(node, ast.List))
        case ast.Starred(inner):
            return element_of(evaluator.value(inner))
        case ast.ListComp(item) | ast.GeneratorExp(item):
            return sequence(evaluator.value(item)).but(is_list=isinstance(node, ast.ListComp))
        case ast.Dict(keys, values):
            return sequence(UNKNOWN if None in keys else join(map(evaluator.value, values)), kind=Kind.MAPPING)
        case ast.DictComp(_, item):
            return sequence(evaluator.value(item), kind=Kind.MAPPING)
    return OBJECT if isinstance(node, ast.Lambda | ast.Set | ast.SetComp) else UNKNOWN


def with_additions(evaluator: Evaluator, container: Value, loads: Iterable[ast.AST]) -> Value:
    """A list or dict with everything that is ever put into it."""
    added = []
    for load in loads:
        above, called = parent(load), method_call(load)
        if called and called[1].args and called[0] in ("append", "insert", "add", "setdefault"):
            added.append(evaluator.value(called[1].args[-1]))
        elif called and called[0] in ("extend", "update"):
            added.append(element_of(evaluator.value(called[1].args[0])) if called[1].args else UNKNOWN)
        elif isinstance(above, ast.Subscript) and above.value is load and isinstance(above.ctx, ast.Store):
            added.append(evaluator.stored(above))
    if not added:
        return container
    element = join([container.element or NOTHING, *added])
    return container.but(element=sequence(element).element, items=None, grad=container.grad or element.grad)
