"""A number that a class keeps for itself may become a tensor, if all its methods that touch it still agree."""

from __future__ import annotations

import re

from torchlift.analysis.syntax.tree import class_of, module_of
from torchlift.verify.changes.units import Unit, unit_at
from torchlift.verify.inputs.targets import Planner
from torchlift.verify.judge.reasons import Differs, ValuesDiffer
from torchlift.verify.judge.values import became_tensor
from torchlift.verify.judge.verdicts import FunctionKey, FunctionResult
from torchlift.verify.worker.protocol.snapshots import Part


def attribute_that_became_tensor(result: FunctionResult) -> str | None:
    """The attribute of `self` in which the versions differ, where that is how they differ."""
    found = result.reason.counterexample.difference if isinstance(result.reason, Differs) else None
    if not isinstance(found, ValuesDiffer) or not became_tensor(found.old, found.new):
        return None
    holder = Part.RESULT if result.name.endswith(".__init__") else Part.SELF
    name = re.match(r"\.(\w+)", found.where.steps)
    return name[1] if name and found.where.part is holder else None


def methods_that_touch(planner: Planner, unit: Unit, attribute: str) -> set[FunctionKey] | None:
    """None where anything that may run with it, but the unit's own class, may read the attribute."""
    owner = class_of(unit.new) if unit.new else None
    if owner is None:
        return None
    with planner.working_on(unit.path):
        project = planner.new.project
        own = planner.new.classes.mentions(owner, attribute)
        for path in project.sources.mentioning(attribute, project.sources.neighbourhood(unit.path)):
            module = project.module(path)
            if module is None or not set(module.attributes.get(attribute, ())) <= set(own):
                return None
        return {(module_of(each).path, unit_at(module_of(each), each.lineno)) for each in own}
