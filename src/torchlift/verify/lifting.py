"""Runs one changed statement lifted out of its function, or failing that its changed expressions."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from torchlift.analysis.syntax.tree import FUNCTIONS
from torchlift.verify.changes import fragments
from torchlift.verify.changes.coverage import Requirement, with_arms_marked
from torchlift.verify.changes.fragments import Fragment
from torchlift.verify.changes.units import Hunk, Unit, reads_renamed_state
from torchlift.verify.inputs.targets import Planner, renamed_parameters
from torchlift.verify.judge.evidence import Evidence
from torchlift.verify.judge.reasons import Caveat, ExpressionDiffers, Obstacle, Shortfall
from torchlift.verify.run.session import Session
from torchlift.verify.side_by_side import run_side_by_side
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.jobs import FRAGMENT_FILE


@dataclass
class Lifted:
    #: One for each fragment, if all of them ran and none differs.
    agreeing: list[Evidence] = field(default_factory=list)
    differing: Evidence | None = None
    shortfall: Shortfall | None = None


def run_lifted(session: Session, planner: Planner, unit: Unit, hunk: Hunk) -> Lifted:
    return _Lifting(session, planner, unit).run(hunk)


class _Lifting:
    def __init__(self, session: Session, planner: Planner, unit: Unit) -> None:
        self.session, self.planner, self.unit = session, planner, unit
        self.shortfall: Shortfall | None = None

    def run(self, hunk: Hunk) -> Lifted:
        evidence = self._run_statements([hunk])
        if evidence and evidence.counterexample:
            if obstacle := self._why_not_alone(hunk):
                return Lifted(shortfall=obstacle)
            with self.planner.working_on(self.unit.path):
                group = fragments.linked_hunks(self.unit, hunk)
            if len(group) > 1:
                evidence = self._run_statements(group)
                self._fall_short(Obstacle.NEEDS_OTHER_CHANGES)
        if evidence and evidence.counterexample:
            return Lifted(differing=evidence)
        agreeing = [evidence] if evidence else self._run_expressions(hunk)
        return Lifted(agreeing, shortfall=self.shortfall)

    def _why_not_alone(self, hunk: Hunk) -> Obstacle | None:
        """Why a difference in the statement alone need not be one in the program."""
        old, new = self.unit.old, self.unit.new
        if isinstance(old, FUNCTIONS) and isinstance(new, FUNCTIONS) and renamed_parameters(old, new) != {}:
            return Obstacle.PARAMETERS_CHANGED
        return Obstacle.STATE_RENAMED if reads_renamed_state(self.unit, hunk) else None

    def _run_statements(self, hunks: list[Hunk]) -> Evidence | None:
        with self.planner.working_on(self.unit.path):
            fragment = fragments.statement_fragment(self.unit, hunks, self.planner.old, self.planner.new)
        return self._run(fragment) if fragment else None

    def _run_expressions(self, hunk: Hunk) -> list[Evidence]:
        with self.planner.working_on(self.unit.path):
            parts = fragments.expression_fragments(hunk, self.planner.old, self.planner.new) or []
        found = []
        for part in parts:
            evidence = self._run(part)
            if evidence is None:
                return []
            if evidence.counterexample:
                self._fall_short(ExpressionDiffers(evidence.counterexample))
                return []
            found.append(evidence)
        return found

    def _run(self, fragment: Fragment) -> Evidence | None:
        """None unless all of the fragment ran, or a difference was found."""
        old_source, old_marks = with_arms_marked(fragment.old_source, fragment.new_source)
        new_source, new_marks = with_arms_marked(fragment.new_source, fragment.old_source)
        marked = replace(fragment, old_source=old_source, new_source=new_source)
        evidence = run_side_by_side(self.session, self.planner.fragment(self.unit, marked), [])
        if evidence.counterexample:
            return evidence
        ran = _own_lines(evidence.agreed_new | evidence.unchecked_new)
        if not ran:
            self._fall_short(evidence.shortfall)
        if not ran or _unmet([*fragments.fragment_requirements(new_source), *new_marks], ran):
            return None
        removed = [*fragments.fragment_requirements(old_source, with_raises="raise" not in new_source), *old_marks]
        unrun = [] if evidence.unchecked_new else _unmet(removed, _own_lines(evidence.agreed_old))
        if not all(each.is_for_gpu for each in unrun):
            self._fall_short(Obstacle.REMOVED_NOT_REACHED)
            return None
        if unrun:
            evidence.notes.add(Caveat.GPU_ARM_NOT_RUN)
        return evidence

    def _fall_short(self, shortfall: Shortfall | None) -> None:
        self.shortfall = self.shortfall or shortfall


def _unmet(needed: list[Requirement], ran: set[int]) -> list[Requirement]:
    return [each for each in needed if ran.isdisjoint(each.lines)]


def _own_lines(places: set[Place]) -> set[int]:
    return {line for file, line in places if file == FRAGMENT_FILE}
