"""The functions through which a changed one may be reached."""

from __future__ import annotations

import ast

from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.analysis.syntax.tree import Function, class_of, module_of
from torchlift.verify.changes.slicing import is_training_loop
from torchlift.verify.changes.units import functions, unit_at

_MAX_CALLERS = 2
_CALLED_THROUGH_CLASS = ("forward", "backward", "__init__", "__call__")


def likely_callers(function: Function) -> list[str]:
    """The functions of its file that name it, its own class's first."""
    module, owner = module_of(function), class_of(function)
    is_known_by_class = owner is not None and function.name in _CALLED_THROUGH_CLASS
    name = owner.name if owner and is_known_by_class else function.name
    uses: list[ast.expr] = [*module.names.get(name, ()), *module.attributes.get(name, ())]
    keys = dict.fromkeys(unit_at(module, line) for line in sorted(each.lineno for each in uses))
    callers = {key: functions(module)[key] for key in keys if key != TOP_LEVEL}
    usable = [
        key
        for key, caller in callers.items()
        if caller is not function
        and not is_training_loop(caller)
        and not (is_known_by_class and class_of(caller) is owner)
    ]
    return sorted(usable, key=lambda key: class_of(callers[key]) is not owner)[:_MAX_CALLERS]
