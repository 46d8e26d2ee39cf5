"""Gets the new version of one function ready to run on its own, with nothing to compare it to."""

from __future__ import annotations

from torchlift.verify.changes.units import whole_unit
from torchlift.verify.inputs.recordings import RecordedCalls
from torchlift.verify.inputs.scenarios import ordinary_scenarios
from torchlift.verify.inputs.targets import Planner
from torchlift.verify.judge.verdicts import FunctionKey
from torchlift.verify.run.session import Session
from torchlift.verify.side_by_side import ATTEMPTS
from torchlift.verify.worker.protocol.failures import Failure
from torchlift.verify.worker.protocol.inputs import Scenario
from torchlift.verify.worker.protocol.jobs import Conditions, Device, Program, Search

_Prepared = tuple[Program, Conditions, list[Scenario]]


def prepare(session: Session, planner: Planner, key: FunctionKey, calls: RecordedCalls) -> _Prepared | None:
    """None if no input was found for it."""
    session.start()
    (path, name), given = key, calls.get(key, [])
    target = planner.function(
        whole_unit(planner.old.project.load(path), planner.new.project.load(path), name), name, given
    )
    if target is None:
        return None
    program = target.unmarked
    for device in dict.fromkeys([session.device, Device.CPU]):  # an operator may have a kernel for one of them only
        conditions = session.conditions(program, device)
        recipes = session.run(Search(program, conditions, ATTEMPTS))
        if not isinstance(recipes, Failure):
            return program, conditions, [*given, *ordinary_scenarios(recipes, program.hints)]
    return (program, session.conditions(program, session.device), given) if given else None
