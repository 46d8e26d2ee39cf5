"""Tells from a hook's bytecode that it can do nothing, so that a module is the same with it and without."""

from __future__ import annotations

import dis
import inspect
import types
from typing import Any

from ..sandbox.marking import RAN

_HARMLESS_NAMES = {"range", "len", "tuple", RAN}
_WRITING = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR", "INPLACE_", "RAISE_")


def can_act(hook: Any) -> bool:
    if not inspect.isfunction(hook) and not inspect.ismethod(hook):
        return True
    code = hook.__code__
    return bool(code.co_freevars) or _may_write(code) or _may_return(code)


def _may_write(code: types.CodeType) -> bool:
    """Every attribute and global that it touches is among its names."""
    if not _HARMLESS_NAMES.issuperset(code.co_names):
        return True
    for each in dis.get_instructions(code):
        if each.opname.startswith(_WRITING) or (each.opname == "BINARY_OP" and each.argrepr.endswith("=")):
            return True
    return any(_may_write(each) for each in code.co_consts if isinstance(each, types.CodeType))


def _may_return(code: types.CodeType) -> bool:
    """Anything but None."""
    steps = list(dis.get_instructions(code))
    for before, step in zip([steps[0], *steps], steps):
        if step.opname == "RETURN_CONST" and step.argval is not None:
            return True
        is_none = before.opname == "LOAD_CONST" and before.argval is None and not step.is_jump_target
        if step.opname == "RETURN_VALUE" and not is_none:
            return True
    return False
