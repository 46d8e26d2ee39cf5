"""Asks a function's callers whether they see that its result is held in another way."""

from __future__ import annotations

from dataclasses import replace

from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.analysis.syntax.tree import FUNCTIONS, module_of
from torchlift.verify.changes.units import Unit, unit_at
from torchlift.verify.inputs.recordings import RecordedCalls
from torchlift.verify.inputs.targets import Planner
from torchlift.verify.judge.reasons import Aspect, Counterexample, ValuesDiffer
from torchlift.verify.run.session import Session
from torchlift.verify.side_by_side import run_side_by_side
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.snapshots import Part, Trait

_MAX_CALLS = 4
_FORMS = (Aspect.KIND, Aspect.DTYPE, Trait.STRIDES, Trait.SHARES, Trait.PYTHON_TYPE)


def is_about_form(found: Counterexample | None) -> bool:
    difference = found.difference if found else None
    return isinstance(difference, ValuesDiffer) and difference.where.part is Part.RESULT and difference.aspect in _FORMS


def is_unseen_by_callers(session: Session, planner: Planner, unit: Unit, recorded: RecordedCalls) -> bool:
    """True only if the project has callers, all of them are known, and each call ran and made no difference."""
    if not isinstance(unit.old, FUNCTIONS):
        return False
    with planner.working_on(unit.path):
        callers = planner.old.callers(unit.old)
        sites = [(module_of(call).path, unit_at(module_of(call), call.lineno), call.lineno) for call in callers.calls]
    if callers.incomplete or not 0 < len(sites) <= _MAX_CALLS:
        return False
    for path, name, line in sites:
        given = recorded.get((path, name), [])
        caller = unit if path == unit.path else replace(unit, path=path, hunks=[])
        target = None if name in (TOP_LEVEL, unit.name) else planner.function(caller, name, given)
        evidence = run_side_by_side(session, target, given) if target else None
        if (
            evidence is None
            or evidence.counterexample
            or Place(planner.relative(path), line) not in evidence.agreed_old
        ):
            return False
    return True
