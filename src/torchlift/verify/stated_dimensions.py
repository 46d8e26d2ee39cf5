"""A constructor may give a softmax layer its `dim`, if the methods that use the layer still agree."""

from __future__ import annotations

import re
from dataclasses import replace

from torchlift.analysis.syntax.tree import class_of, module_of
from torchlift.verify.callers import run_caller
from torchlift.verify.changes.units import Unit, unit_at
from torchlift.verify.inputs.recordings import RecordedCalls
from torchlift.verify.inputs.targets import Planner, Target
from torchlift.verify.judge.evidence import Evidence
from torchlift.verify.judge.reasons import Caveat, ValuesDiffer
from torchlift.verify.run.session import Session
from torchlift.verify.side_by_side import run_side_by_side
from torchlift.verify.worker.protocol.snapshots import UnstatedDimension


def excuse_stated_dimensions(
    session: Session, planner: Planner, unit: Unit, recorded: RecordedCalls, target: Target, evidence: Evidence
) -> Evidence:
    """The evidence without those differences. As it was, if there are others or a layer's use is in doubt."""
    lenient = evidence
    while (attribute := _attribute_with_stated_dimension(lenient)) and attribute not in target.stated_in:
        if not unit.name.endswith(".__init__") or not _do_users_agree(session, planner, unit, recorded, attribute):
            return evidence
        target = replace(target, stated_in=target.stated_in | {attribute})
        lenient = run_side_by_side(session, target, recorded.get((unit.path, unit.name), []))
    return lenient


def _attribute_with_stated_dimension(evidence: Evidence) -> str | None:
    found = evidence.counterexample.difference if evidence.counterexample else None
    if not isinstance(found, ValuesDiffer) or not isinstance(found.old, UnstatedDimension):
        return None
    name = re.match(r"\.(\w+)", found.where.steps)
    return name[1] if name else None


def _do_users_agree(session: Session, planner: Planner, unit: Unit, recorded: RecordedCalls, attribute: str) -> bool:
    """Each method that mentions the attribute must agree, and one of them must call every such layer."""
    assert unit.old is not None
    owner = class_of(unit.old)
    with planner.working_on(unit.path):
        mentions = planner.old.classes.mentions(owner, attribute) if owner else []
        users = {(module_of(each).path, unit_at(module_of(each), each.lineno)) for each in mentions}
    is_called = False
    for path, name in sorted(users - {(unit.path, unit.name)}):
        evidence = run_caller(session, planner, unit, path, name, recorded)
        if evidence is None or evidence.counterexample or not evidence.agreed_new:
            return False
        is_called |= Caveat.SOFTMAX_NOT_CALLED not in evidence.notes
    return is_called
