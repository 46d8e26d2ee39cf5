"""The methods that fill the state which another one reads. On a fresh object, `compute` has nothing to get wrong."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlift.analysis.project.classes import receiver_of, self_class
from torchlift.analysis.syntax.tree import Function, find, method_call, parent

_MAX_FEEDERS = 2
_ADDING = frozenset("append appendleft extend add update setdefault".split())


def feeders(function: Function) -> list[ast.FunctionDef]:
    owner = parent(function)
    if not isinstance(owner, ast.ClassDef) or function.name == "__init__" or not receiver_of(function):
        return []
    used = {each.attr for each in _own_attributes(function)}
    methods = (each for each in owner.body if isinstance(each, ast.FunctionDef) and each is not function)
    public = (each for each in methods if each.name == "__call__" or not each.name.startswith("_"))
    found = [each for each in public if _is_plain(each) and any(name in used for name in _written(each))]
    return found[:_MAX_FEEDERS]


def _is_plain(method: ast.FunctionDef) -> bool:
    """No property's setter, and no training loop."""
    is_looping = any(find(method, ast.For)) and any(each.attr == "backward" for each in find(method, ast.Attribute))
    return bool(receiver_of(method)) and not is_looping and all(isinstance(d, ast.Call) for d in method.decorator_list)


def _own_attributes(function: Function) -> Iterator[ast.Attribute]:
    return (each for each in find(function, ast.Attribute) if self_class(each.value))


def _written(function: Function) -> Iterator[str]:
    for attribute in _own_attributes(function):
        above, called = parent(attribute), method_call(attribute)
        is_item_set = isinstance(above, ast.Subscript) and isinstance(above.ctx, ast.Store)
        is_changed = called is not None and (called[0] in _ADDING or called[0].endswith("_"))
        if isinstance(attribute.ctx, ast.Store) or is_item_set or is_changed:
            yield attribute.attr
