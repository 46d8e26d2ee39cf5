"""Asks a function's callers whether they see that its result is held in another way."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.analysis.syntax.tree import FUNCTIONS, module_of
from torchlift.verify.changes.units import Unit, unit_at
from torchlift.verify.inputs.recordings import RecordedCalls
from torchlift.verify.inputs.targets import Planner
from torchlift.verify.judge.evidence import Evidence
from torchlift.verify.judge.reasons import Aspect, Counterexample, ValuesDiffer
from torchlift.verify.run.session import Session
from torchlift.verify.side_by_side import run_side_by_side
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.snapshots import Part, Trait

_MAX_CALLS = 4
_FORMS = (Aspect.KIND, Aspect.DTYPE, Trait.STRIDES, Trait.SHARES, Trait.PYTHON_TYPE)


@dataclass(frozen=True)
class _Site:
    path: Path
    caller: str
    line: int


def is_about_form(found: Counterexample | None) -> bool:
    difference = found.difference if found else None
    return isinstance(difference, ValuesDiffer) and difference.where.part is Part.RESULT and difference.aspect in _FORMS


def is_unseen_by_callers(session: Session, planner: Planner, unit: Unit, recorded: RecordedCalls) -> bool:
    """True only if the project has callers, all of them are known, and each call ran and made no difference."""
    sites, are_all = _call_sites(planner, unit)
    if not are_all or not 0 < len(sites) <= _MAX_CALLS:
        return False
    for site in sites:
        evidence = run_caller(session, planner, unit, site.path, site.caller, recorded)
        place = Place(planner.relative(site.path), site.line)
        if evidence is None or evidence.counterexample or place not in evidence.agreed_old:
            return False
    return True


def differing_caller(
    session: Session, planner: Planner, unit: Unit, recorded: RecordedCalls
) -> tuple[str, Evidence] | None:
    """The name of a caller that differs once it has made the call, and what shows it."""
    sites, _ = _call_sites(planner, unit)
    for site in sites[:_MAX_CALLS]:
        evidence = run_caller(session, planner, unit, site.path, site.caller, recorded)
        found = evidence.counterexample if evidence else None
        if evidence and found and Place(planner.relative(site.path), site.line) in found.old_lines:
            return site.caller, evidence
    return None


def _call_sites(planner: Planner, unit: Unit) -> tuple[list[_Site], bool]:
    """And whether there can be no others in the project."""
    if not isinstance(unit.old, FUNCTIONS):
        return [], False
    with planner.working_on(unit.path):
        callers = planner.old.callers(unit.old)
        modules = [(module_of(call), call.lineno) for call in callers.calls]
        return [_Site(module.path, unit_at(module, line), line) for module, line in modules], not callers.incomplete


def run_caller(
    session: Session, planner: Planner, unit: Unit, path: Path, caller: str, recorded: RecordedCalls
) -> Evidence | None:
    if caller in (TOP_LEVEL, unit.name):
        return None
    given = recorded.get((path, caller), [])
    around = unit if path == unit.path else replace(unit, path=path, hunks=[])
    target = planner.function(around, caller, given)
    return run_side_by_side(session, target, given) if target else None
