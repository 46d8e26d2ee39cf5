"""Runs one changed statement lifted out of its function, or failing that its changed expressions."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from torchlift.analysis.syntax.tree import FUNCTIONS
from torchlift.verify.changes import fragments
from torchlift.verify.changes.coverage import Requirement, with_arms_marked
from torchlift.verify.changes.fragments import Fragment
from torchlift.verify.changes.jumps import count_jumps
from torchlift.verify.changes.scripts import is_imported, is_script
from torchlift.verify.changes.units import Hunk, Unit, reads_renamed_state
from torchlift.verify.changes.uses import with_its_uses
from torchlift.verify.inputs.targets import Planner, renamed_parameters
from torchlift.verify.judge.evidence import Evidence
from torchlift.verify.judge.reasons import (
    Aspect,
    Caveat,
    Counterexample,
    Element,
    ExpressionDiffers,
    Obstacle,
    Shortfall,
    ValuesDiffer,
)
from torchlift.verify.run.session import Session
from torchlift.verify.side_by_side import run_side_by_side
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.jobs import FRAGMENT_FILE
from torchlift.verify.worker.protocol.snapshots import Part, Trait, Where

#: A fragment may agree in spite of these, but only the code that uses the value can show that they do no harm.
_OF_ANOTHER_TYPE = frozenset({Caveat.BECAME_TENSOR, Caveat.BECAME_BOOLEAN, Caveat.WIDENED, Caveat.OTHER_FORM})
#: A use may hand the form on to another variable, whose uses are then run too.
_STEPS_FOLLOWED = 2


@dataclass
class Lifted:
    #: One for each fragment, if all of them ran and none differs.
    agreeing: list[Evidence] = field(default_factory=list)
    differing: Evidence | None = None
    shortfall: Shortfall | None = None

    @property
    def differs_in_form(self) -> bool:
        found = self.differing.counterexample if self.differing else None
        return found is not None and _is_about_form(found)

    @property
    def changes_type(self) -> bool:
        return self.shortfall is Obstacle.USES_NOT_RUN

    @property
    def computes_otherwise(self) -> bool:
        """A changed expression gives other numbers, and not only the same ones in another form."""
        if not isinstance(self.shortfall, ExpressionDiffers):
            return False
        difference = self.shortfall.counterexample.difference
        return isinstance(difference, ValuesDiffer) and isinstance(difference.aspect, Element)


def run_lifted(
    session: Session, planner: Planner, unit: Unit, hunk: Hunk, *, has_run: bool = False, is_placed: bool = False
) -> Lifted:
    """`has_run` says that it has agreed in its place already, and `is_placed` that it did on a second device."""
    return _Lifting(session, planner, unit, has_run, is_placed).run(hunk)


def _changes_jumps(hunk: Hunk) -> bool:
    return count_jumps(hunk.old) != count_jumps(hunk.new)


class _Lifting:
    def __init__(self, session: Session, planner: Planner, unit: Unit, has_run: bool, is_placed: bool) -> None:
        self.session, self.planner, self.unit = session, planner, unit
        self.has_run, self.is_placed = has_run, is_placed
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
            if _is_about_form(evidence.counterexample) and (with_uses := self._run_with_uses(hunk)).agreeing:
                return with_uses
            return Lifted(differing=evidence)
        agreeing = [evidence] if evidence else self._run_expressions(hunk)
        if any(each.notes & _OF_ANOTHER_TYPE for each in agreeing):
            return self._run_with_uses(hunk)
        return Lifted(agreeing, shortfall=self.shortfall)

    def _run_with_uses(self, hunk: Hunk, steps_left: int = _STEPS_FOLLOWED) -> Lifted:
        planner, path = self.planner, self.unit.path
        with planner.working_on(path):
            wider = with_its_uses(self.unit, hunk)
            is_private = is_script(planner.old.project.load(path)) and not is_imported(planner.old.project, path)
        evidence = self._run_statements([wider], has_private_globals=is_private) if wider else None
        if wider and evidence and steps_left and _passes_form_on(evidence) and len(wider.old) > len(hunk.old):
            if (further := self._run_with_uses(wider, steps_left - 1)).agreeing:
                return further
        if evidence and evidence.counterexample and not self._why_not_alone(hunk):
            return Lifted(differing=evidence)
        if evidence is None or evidence.counterexample or evidence.notes & _OF_ANOTHER_TYPE:
            return Lifted(shortfall=Obstacle.USES_NOT_RUN)
        return Lifted([evidence])

    def _why_not_alone(self, hunk: Hunk) -> Obstacle | None:
        """Why a difference in the statement alone need not be one in the program."""
        old, new = self.unit.old, self.unit.new
        if isinstance(old, FUNCTIONS) and isinstance(new, FUNCTIONS) and renamed_parameters(old, new) != {}:
            return Obstacle.PARAMETERS_CHANGED
        if _changes_jumps(hunk) and sum(map(_changes_jumps, self.unit.hunks)) > 1:  # one may only have moved
            return Obstacle.NEEDS_OTHER_CHANGES
        return Obstacle.STATE_RENAMED if reads_renamed_state(self.unit, hunk) else None

    def _run_statements(self, hunks: list[Hunk], *, has_private_globals: bool = False) -> Evidence | None:
        with self.planner.working_on(self.unit.path):
            fragment = fragments.statement_fragment(
                self.unit, hunks, self.planner.old, self.planner.new, has_private_globals=has_private_globals
            )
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
        target = self.planner.fragment(self.unit, marked)
        target = replace(target, focus=replace(target.focus, is_brief=self.has_run, is_placed=self.is_placed))
        evidence = run_side_by_side(self.session, target, [])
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


def _passes_form_on(evidence: Evidence) -> bool:
    found = evidence.counterexample
    return _is_about_form(found) if found else bool(evidence.notes & _OF_ANOTHER_TYPE)


def _is_about_form(found: Counterexample) -> bool:
    """A variable holds the same numbers in another way, which its uses may never notice."""
    match found.difference:
        case ValuesDiffer(Where(Part.RESULT), aspect):
            return isinstance(aspect, Trait) or aspect is Aspect.KIND
    return False


def _unmet(needed: list[Requirement], ran: set[int]) -> list[Requirement]:
    return [each for each in needed if ran.isdisjoint(each.lines)]


def _own_lines(places: set[Place]) -> set[int]:
    return {line for file, line in places if file == FRAGMENT_FILE}
