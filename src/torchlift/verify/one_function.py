"""Reaches a verdict on one changed function: by calling it, then through its callers, then in fragments."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.analysis.syntax.tree import FUNCTIONS, find, line_range
from torchlift.source.cells import is_notebook, locate
from torchlift.verify.callers import (
    differing_caller,
    is_about_form,
    is_unseen_by_callers,
)
from torchlift.verify.changes.coverage import Requirement, is_only_compiled, removals, requirements, turns_elsewhere
from torchlift.verify.changes.entries import likely_callers
from torchlift.verify.changes.naming import path_from_worker
from torchlift.verify.changes.slicing import is_training_loop
from torchlift.verify.changes.units import Hunk, Unit, unit_at
from torchlift.verify.changes.uses import outside_uses
from torchlift.verify.examples import illustrated
from torchlift.verify.inputs.recordings import RecordedCalls
from torchlift.verify.inputs.targets import Planner, Target
from torchlift.verify.judge.advice import advise
from torchlift.verify.judge.evidence import Evidence
from torchlift.verify.judge.reasons import (
    Caveat,
    Counterexample,
    Differs,
    NotRun,
    NotWhole,
    Obstacle,
    OneVersion,
    Shortfall,
    SourceLine,
)
from torchlift.verify.judge.verdicts import Confirmation, Extent, FunctionKey, FunctionResult, Verdict
from torchlift.verify.lifting import run_lifted
from torchlift.verify.rehearsing import rehearsals
from torchlift.verify.run.session import Session
from torchlift.verify.side_by_side import run_side_by_side
from torchlift.verify.stated_dimensions import excuse_stated_dimensions
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.inputs import Scenario
from torchlift.verify.worker.protocol.jobs import Device

#: Allowed in the function itself, as long as no caller minds.
_SEEN_BY_CALLERS = {Caveat.BECAME_TENSOR, Caveat.WIDENED}


@dataclass(frozen=True)
class WholeRun:
    """What ran a function whole, on tensors, and so can compile it."""

    unit: Unit
    target: Target
    #: Best first.
    scenarios: list[Scenario]
    #: The CPU for a function that cannot run on the accelerator.
    device: Device


@dataclass
class _HunkState:
    """How far one hunk has been shown to work."""

    needed: list[Requirement]
    #: In the old version.
    removed: list[Requirement]
    confirmation: Confirmation
    has_run: bool = False
    #: All of it ran on a second device too.
    is_placed: bool = False
    shortfall: Shortfall | None = None


def verify_function(
    session: Session, planner: Planner, unit: Unit, calls: RecordedCalls, *, gives_example: bool
) -> tuple[FunctionResult, WholeRun | None]:
    check = _FunctionCheck(session, planner, unit, calls, gives_example)
    check.run()
    return check.result, check.whole_run


class _FunctionCheck:
    def __init__(
        self, session: Session, planner: Planner, unit: Unit, calls: RecordedCalls, gives_example: bool
    ) -> None:
        self.gives_example = gives_example
        self.session, self.planner, self.unit, self.calls = session, planner, unit, calls
        self.file = planner.relative(unit.path)
        first_change = next((hunk.new_lines.start for hunk in unit.hunks if hunk.new), 1)
        self.result = FunctionResult(unit.path, unit.name, getattr(unit.new, "lineno", first_change))
        with planner.working_on(unit.path):
            self.result.old_text, self.result.new_text = unit.texts()
            self.hunks = {
                hunk: _HunkState(requirements(hunk), removals(hunk), Confirmation(hunk.old_lines))
                for hunk in unit.hunks
            }
        #: The evidence that the verdict rests on.
        self.counted: list[Evidence] = []
        self.why_not_whole: Shortfall | None = None
        self.whole_run: WholeRun | None = None
        #: What a call of the function itself, or through each caller, has no use for.
        self.unneeded: dict[str | None, set[str]] = {}

    def run(self) -> None:
        if self.unit.old is None or self.unit.new is None:
            self.result.reason = OneVersion.REMOVED if self.unit.new is None else OneVersion.ADDED
            return
        for name in self._entries():
            self._call(name)
            if self._differs or self._is_complete:
                break
        uncalled = [hunk for hunk, state in self.hunks.items() if not state.has_run]
        if (uncalled or not self.hunks) and not self._differs:
            self._rehearse()
        for hunk in (each for each in self.hunks if each in uncalled or turns_elsewhere(each)):
            if not self._differs:
                self._lift(hunk, self.hunks[hunk])
        self.result.confirmations = [each.confirmation for each in self.hunks.values()]
        if not self._differs:
            self._conclude()

    @property
    def _differs(self) -> bool:
        return self.result.verdict is Verdict.DIFFERS

    @property
    def _is_complete(self) -> bool:
        return all(each.has_run for each in self.hunks.values())

    def _entries(self) -> Iterator[str]:
        """The function itself, then those in its file that may lead to it."""
        function = self.unit.old
        if not isinstance(function, FUNCTIONS):
            return
        if is_training_loop(function):
            self.why_not_whole = Obstacle.TRAINING_LOOP
            return
        yield self.unit.name
        with self.planner.working_on(self.unit.path):
            callers = likely_callers(function)
        yield from callers

    def _call(self, name: str) -> None:
        given = self.calls.get((self.unit.path, name), [])
        target = self.planner.function(self.unit, name, given)
        if target is None:
            self.why_not_whole = self.why_not_whole or Obstacle.OTHER_INTERFACE
            return
        through = None if name == self.unit.name else name
        self.unneeded[through] = target.unneeded
        evidence = run_side_by_side(self.session, target, given)
        if through is None:
            evidence = excuse_stated_dimensions(self.session, self.planner, self.unit, self.calls, target, evidence)
        if through is None and is_about_form(evidence.counterexample):
            lenient = run_side_by_side(self.session, replace(target, callers_agree=True), given)
            if not lenient.counterexample and is_unseen_by_callers(self.session, self.planner, self.unit, self.calls):
                evidence = lenient
        if through is None and not evidence.counterexample and evidence.notes & _SEEN_BY_CALLERS:
            if caller := differing_caller(self.session, self.planner, self.unit, self.calls):
                self.result.through = caller[0]
                self._differ(caller[1], Extent.FUNCTION)
                return
        if evidence.counterexample and (through is None or self.result.key in self._reached(evidence)):
            self.result.through = through
            if self.gives_example:
                evidence.counterexample = illustrated(self.session, target, evidence.counterexample)
            self._differ(evidence, Extent.FUNCTION)
            return
        if not evidence.working:
            self.why_not_whole = self.why_not_whole or evidence.shortfall
        if evidence.counterexample or not self._credit(evidence):
            return
        self.counted.append(evidence)
        self.result.through = self.result.through or through
        if self.whole_run is None and evidence.handles_tensors and not name.endswith("__init__"):
            # The compiler sees only the path that its input takes, so that should pass the most changes.
            changed = {Place(self.file, line) for hunk in self.unit.hunks for line in hunk.new_lines}
            device = self.session.device if self.session.device in evidence.devices else Device.CPU
            there = [run for run in evidence.working if device is Device.CPU or run.device is device]
            runs = sorted(there, key=lambda run: -len(run.lines & changed))
            self.whole_run = WholeRun(self.unit, target, [run.scenario for run in runs], device)

    def _rehearse(self) -> None:
        given = self.calls.get(self.result.key, [])
        for run in rehearsals(self.session, self.planner, self.unit, given, self.why_not_whole):
            evidence = run.evidence
            if evidence.counterexample and (run.through is None or self._was_entered(evidence.counterexample)):
                self.result.through = run.through
                self._differ(evidence, Extent.FUNCTION)
                return
            if run.through is None:  # it got further than a plain call
                self.why_not_whole = evidence.shortfall or Obstacle.NOT_REACHED
            # Where only the new version ran, the statements on their own may still have something to compare with.
            compared = replace(evidence, unchecked_new=set(), unchecked_old=set())
            if not evidence.counterexample and self._credit(compared):
                self.counted.append(evidence)
                self.result.through = self.result.through or run.through
                self.result.notes |= evidence.liberties
            if self._is_complete:
                return

    def _credit(self, evidence: Evidence) -> bool:
        """Marks the hunks that these runs went through. False if there is none."""
        is_useful = False
        placed = {place for run in evidence.working if run.device is not Device.CPU for place in run.lines}
        for hunk, state in self.hunks.items():
            agreed = evidence.agreed_new if hunk.new else evidence.agreed_old
            unchecked = evidence.unchecked_new if hunk.new else evidence.unchecked_old
            if not hunk.new and not evidence.unchecked_old and evidence.unchecked_new:
                unchecked = {Place(self.file, line) for line in hunk.old_lines}  # the original never got this far
            if state.has_run or not self._is_met(state.needed, agreed | unchecked):
                continue
            is_compared = self._is_met(state.needed, agreed)
            ran_before = evidence.agreed_old | evidence.unchecked_old
            unrun = [each for each in state.removed if is_compared and not self._is_met([each], ran_before)]
            if not all(each.is_for_gpu for each in unrun):
                self.why_not_whole = self.why_not_whole or Obstacle.REMOVED_NOT_REACHED
                continue
            if unrun:
                self.result.notes.add(Caveat.GPU_ARM_NOT_RUN)
            state.has_run = is_useful = True
            state.is_placed = is_compared and self._is_met(state.needed, placed)
            if is_compared:
                is_real = bool(hunk.new) and self._is_met(state.needed, evidence.real_new)
                state.confirmation = Confirmation(
                    hunk.old_lines, is_confirmed=True, in_function=True, on_real_inputs=is_real
                )
        return is_useful

    def _is_met(self, needed: list[Requirement], ran: Set[Place]) -> bool:
        return all(any(Place(self.file, line) in ran for line in each.lines) for each in needed)

    def _lift(self, hunk: Hunk, state: _HunkState) -> None:
        """Also after a rehearsal, whose few turns and tame values leave much of a statement untried."""
        lifted = run_lifted(
            self.session, self.planner, self.unit, hunk, has_run=state.has_run, is_placed=state.is_placed
        )
        state.shortfall = lifted.shortfall
        # Top-level code has no other callers, so its rehearsal has shown what the uses make of the value.
        if lifted.differs_in_form and state.has_run and self.unit.name == TOP_LEVEL and self._have_uses_run(hunk):
            return
        if lifted.differing:
            statement = self._line((hunk.new_lines or hunk.old_lines).start, is_old=not hunk.new)
            self._differ(lifted.differing, Extent.FRAGMENTS, statement)
        elif state.has_run:
            if lifted.computes_otherwise or (lifted.changes_type and not self._have_uses_run(hunk)):
                state.has_run, state.confirmation = False, Confirmation(hunk.old_lines)
                self.why_not_whole = None
        elif lifted.agreeing:
            self.counted += lifted.agreeing
            self.result.extent, state.has_run = Extent.FRAGMENTS, True
            state.confirmation = replace(
                state.confirmation, is_confirmed=all(each.agreed_new for each in lifted.agreeing)
            )

    def _was_entered(self, counterexample: Counterexample) -> bool:
        """A script runs the `def` line of every function that it imports."""
        assert self.unit.old is not None
        return any(Place(self.file, line) in counterexample.old_lines for line in line_range(self.unit.old.body, False))

    def _have_uses_run(self, hunk: Hunk) -> bool:
        with self.planner.working_on(self.unit.path):
            uses = outside_uses([] if hunk.is_header else hunk.new)
        return all(any(Place(self.file, use.lineno) in each.agreed_new for each in self.counted) for use in uses)

    def _reached(self, evidence: Evidence) -> set[FunctionKey]:
        """The functions that the original ran on the counterexample."""
        assert evidence.counterexample is not None
        found = set()
        with self.planner.working_on(self.unit.path):
            for file, line in evidence.counterexample.old_lines:
                path = path_from_worker(self.planner.root, file)
                module = self.planner.old.project.module(path)
                found.add((path, unit_at(module, line) if module else TOP_LEVEL))
        return found

    def _line(self, line: int, *, is_old: bool = False) -> SourceLine:
        project = (self.planner.old if is_old else self.planner.new).project
        return SourceLine(*locate(project.text(self.unit.path), line))

    def _differ(self, evidence: Evidence, extent: Extent, statement: SourceLine | None = None) -> None:
        result, counterexample = self.result, evidence.counterexample
        assert counterexample is not None
        result.verdict, result.extent, result.is_inherited = Verdict.DIFFERS, extent, evidence.is_inherited
        result.reason = Differs(counterexample, statement)
        result.device = counterexample.device if counterexample.device.is_accelerator else Device.CPU
        result.reached = self._reached(evidence)
        result.unneeded = self.unneeded.get(result.through if extent is Extent.FUNCTION else None, set())
        if evidence.is_inherited:
            result.notes.add(Caveat.INHERITED)

    def _conclude(self) -> None:
        result = self.result
        for evidence in self.counted:
            result.runs += len(evidence.working)
            result.bases |= evidence.bases
            result.notes |= evidence.notes
            if Device.SIMULATED in evidence.devices:
                result.notes.add(Caveat.SIMULATED_GPU)
        if self.counted:
            device = self.session.device
            result.device = device if all(device in each.devices for each in self.counted) else Device.CPU
        if self._is_complete:
            self._conclude_verified()
        else:
            self._conclude_not_run()

    def _conclude_verified(self) -> None:
        result, counted = self.result, self.counted
        result.verdict = Verdict.REPAIRED if any(each.is_repaired for each in counted) else Verdict.EQUAL
        result.extent = result.extent or Extent.FUNCTION
        changed = (each for hunk in self.hunks for node in hunk.new for each in find(node, ast.stmt))
        if any(map(is_only_compiled, changed)):
            result.notes.add(Caveat.ONLY_COMPILED)
        if any(each.agreed_new for each in counted):
            result.largest_error = max(each.largest_error for each in counted)
        if result.extent is Extent.FRAGMENTS:
            result.reason = NotWhole(self.why_not_whole or Obstacle.NOT_REACHED)

    def _conclude_not_run(self) -> None:
        result = self.result
        hunk, state = next((hunk, state) for hunk, state in self.hunks.items() if not state.has_run)
        cause = self.why_not_whole or state.shortfall or Obstacle.NOT_REACHED
        reason = NotRun(
            line=self._line(state.needed[0].shown if hunk.new else result.line),
            cause=cause,
            lifted=state.shortfall if state.shortfall != cause else None,
            changes=len(self.hunks),
            changes_run=sum(each.has_run for each in self.hunks.values()),
        )
        result.extent, result.reason = None, reason
        result.advice = advise(
            reason,
            is_top_level=result.name == TOP_LEVEL,
            is_in_notebook=is_notebook(result.path),
            has_command=bool(self.session.options.commands),
        )
