"""Runs the user's program in its old and its new version, and compares their training."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.files import Project
from torchlift.verify.inputs import sightings
from torchlift.verify.inputs.python2 import python2_sites
from torchlift.verify.inputs.targets import Repairs
from torchlift.verify.judge.programs import Contest, Ending, ProgramResult, ProgramRun, Uncompared, Yardstick
from torchlift.verify.judge.training import Agreement, Departure, Quantity, compare_training
from torchlift.verify.judge.verdicts import FunctionKey
from torchlift.verify.run.bench import Unprotected, unsaved
from torchlift.verify.run.programs import USUAL_STEPS, Setup, run_program
from torchlift.verify.run.session import Session
from torchlift.verify.run.watching import Listener, nothing_recorded
from torchlift.verify.two_versions import Progress
from torchlift.verify.worker.protocol.programs import STEPS_KEPT, Needed, OldRules
from torchlift.verify.worker.protocol.replies import OldRule

#: The run only looks on here.
_NO_CHANGE = OldRule.IMPLICIT_DIMENSION
_SYNTAX_ERRORS = ("SyntaxError: Missing parentheses", "TabError")


@dataclass(frozen=True)
class Version:
    """A project, and what the repairs that it lacks would mean, by its own lines."""

    project: Project
    repairs: Repairs = field(default_factory=dict)


class ProgramTrial:
    """Made by the verifier. The same version is not run twice in the same way."""

    def __init__(self, session: Session, progress: Progress, on_recorded: Callable[[Listener], None]) -> None:
        self._session, self._progress, self._on_recorded = session, progress, on_recorded
        #: The old rules that hold even where today's PyTorch runs, and those of them without which it raises later.
        self._silent: frozenset[OldRule] = frozenset()
        self._fatal: set[OldRule] = set()
        self._runs: list[tuple[dict[Path, bytes], Setup, ProgramRun]] = []
        self.unprotected: Unprotected | None = None
        #: The old rules include Python 2's.
        self.is_python2 = False

    def assume(self, drifts: Collection[Drift]) -> None:
        """The program was written for these old behaviours."""
        self._silent |= {OldRule[each.name] for each in drifts}

    def explore(self, version: Version, wanted: Collection[FunctionKey] | None = None) -> ProgramRun:
        """Runs it under the old rules, and leaves what that showed for rules to ask. Raises UsageError.

        With `wanted`, calls are recorded too.
        """
        setup = replace(self._under_old_rules(version), patience=0.5)
        run = self._run(version.project, setup, "Running the original", wanted)
        self._note(version.project, run)
        return run

    def find_cause(self, version: Version, failed: ProgramRun) -> bool:
        """Whether a silent change is what stopped it. If so, that old rule holds from now on."""
        if failed.raised and failed.raised.lack:
            return False
        suspects = [each.rule for each in reversed(failed.needed) if not each.raises and each.rule is not _NO_CHANGE]
        for rule in (each for each in dict.fromkeys(suspects) if each not in self._silent):
            setup = self._under_old_rules(version, self._silent | {rule})
            run = self._run(version.project, replace(setup, steps=failed.steps + 1), "Looking for the cause")
            if run.got_further_than(failed):
                self._silent |= {rule}
                self._fatal.add(rule)
                return True
        return False

    def try_as_python2(self, version: Version, failed: ProgramRun) -> bool:
        """Whether this version gets further with Python 2's meanings. If so, those hold from now on."""
        self.is_python2 = True
        if not (failed.raised and failed.raised.error.startswith(_SYNTAX_ERRORS)):
            run = self._shortly(version, failed.steps + 1, "Looking for the cause")
            self.is_python2 = run.got_further_than(failed)
        return self.is_python2

    def gets_further(self, version: Version, failed: ProgramRun) -> bool:
        """Under the old rules. What it shows on the way is left for rules to ask."""
        run = self._shortly(version, failed.steps + 1, "Looking for the cause")
        self._note(version.project, run)
        return run.got_further_than(failed)

    def run_plainly(self, project: Project, stage: str = "Running the new version") -> ProgramRun:
        return self._run(project, Setup(steps=self._session.options.steps), stage)

    def contest(self, old: Version, new: Project) -> Contest:
        """Against the original under the old rules."""
        reference = self._reference(old)
        is_as_written = not old.repairs and not self._applied(reference) and not old.project.rewritten
        yardstick = Yardstick.ORIGINAL if is_as_written else Yardstick.OLD_RULES
        yardstick = Yardstick.AS_PYTHON2 if self.is_python2 else yardstick
        return self._judged(yardstick, old.project, self._under_old_rules(old), reference, self.run_plainly(new))

    def contest_on_old_torch(self, old: Project, new: Project) -> Contest:
        setup = Setup(has_portable_draws=True, steps=self._session.options.steps or USUAL_STEPS)
        on_old = replace(setup, on_old_torch=True)
        reference = self._run(old, on_old, "Running the original on the old PyTorch")
        candidate = self._run(new, setup, "Running the new version") if reference.trace else ProgramRun()
        if reference.has_own_draws or candidate.has_own_draws:
            return Contest(Yardstick.OLD_TORCH, reference, candidate, Uncompared.OWN_DRAWS)
        return self._judged(Yardstick.OLD_TORCH, old, on_old, reference, candidate)

    def goes_wrong(self, version: Version, contest: Contest) -> bool:
        """Whether this version, helped by the old rules, departs or fails as early as the contest's candidate."""
        finding, is_portable = contest.finding, contest.yardstick is Yardstick.OLD_TORCH
        steps = finding.step if isinstance(finding, Departure) else contest.candidate.steps + 1
        run = self._shortly(version, steps, "Finding the fix to blame", has_portable_draws=is_portable)
        if isinstance(finding, Departure) and isinstance(_compared(contest.reference, run), Departure):
            return True
        return run.has_failed and (not contest.reference.has_failed or contest.reference.got_further_than(run))

    def still_needed(self, version: Version, contest: Contest) -> list[Needed]:
        """The old rules that make a difference to a version which failed or departed."""
        finding = contest.finding
        steps = finding.step if isinstance(finding, Departure) else contest.candidate.steps + 1
        run = self._shortly(version, steps, "Looking for the cause")
        is_departure = isinstance(finding, Departure)
        # Any quotient of integers may be the cause, and a list is made whether or not it is needed.
        needed = [each for each in run.needed if each.rule not in (_NO_CHANGE, OldRule.EAGER_LIST)]
        return [each for each in needed if each.raises != is_departure or each.rule is OldRule.CLASSIC_DIVISION]

    def result(self, original: Project, new: Project, contests: list[Contest]) -> ProgramResult:
        """`contests` are that under the old rules, and that on the old PyTorch if there is one."""
        first, last = contests[0], contests[-1]
        is_plain = first.yardstick is Yardstick.ORIGINAL and first.reference.ending is Ending.FINISHED
        before = first.reference if is_plain else self.run_plainly(original, "Running the original as it is")
        shows_nothing = isinstance(last.finding, Uncompared) and last is not first
        contest = first if shows_nothing or isinstance(first.finding, Departure) else last
        result = ProgramResult(self._session.options.commands, before, self.run_plainly(new), contest)
        result.void = last if shows_nothing else None
        result.is_repaired = isinstance(compare_training(before.trace, result.after.trace), Departure)
        return result

    def verify(self, old: Project, new: Project) -> ProgramResult:
        """For two versions that no fix of ours tells apart."""
        version = Version(old)
        while (run := self.explore(version)).has_failed and self.find_cause(version, run):
            pass
        contests = [self.contest(version, new)]
        if self._session.options.old_python:
            contests.append(self.contest_on_old_torch(old, new))
        return self.result(old, new, contests)

    def record(self, project: Project, wanted: Collection[FunctionKey]) -> None:
        """A plain run, whose calls are recorded."""
        self._run(project, Setup(steps=self._session.options.steps), "Running the new version", wanted)

    def _judged(
        self, yardstick: Yardstick, old: Project, setup: Setup, reference: ProgramRun, candidate: ProgramRun
    ) -> Contest:
        finding = _compared(reference, candidate)
        if isinstance(finding, Departure):
            again = self._start(old, replace(setup, steps=finding.step), "Running the original again")
            if isinstance(_compared(reference, again), Departure):
                finding = Uncompared.UNREPEATABLE
        return Contest(yardstick, reference, candidate, finding)

    def _reference(self, old: Version) -> ProgramRun:
        setup = self._under_old_rules(old)
        explored = self._earlier(old.project, replace(setup, patience=0.5))
        return explored or self._run(old.project, replace(setup, patience=0.25), "Running the original")

    def _applied(self, run: ProgramRun) -> bool:
        return any(each.rule is not _NO_CHANGE and (each.raises or each.rule in self._silent) for each in run.needed)

    def _note(self, project: Project, run: ProgramRun) -> None:
        sightings.note_needs(project, run.needed, run.not_needed, self._fatal)
        if run.raised:
            sightings.note_error(project, run.raised)

    def _under_old_rules(self, version: Version, silent: frozenset[OldRule] | None = None) -> Setup:
        root, options = self._session.root, self._session.options
        repairs = {path.relative_to(root).as_posix(): dict(lines) for path, lines in version.repairs.items()}
        sites = python2_sites(version.project) if self.is_python2 else {}
        return Setup(OldRules(silent or self._silent, repairs, options.trust_checkpoints, sites), steps=options.steps)

    def _shortly(self, version: Version, steps: int, stage: str, *, has_portable_draws: bool = False) -> ProgramRun:
        steps = min(steps, self._session.options.steps or steps)
        setup = replace(self._under_old_rules(version), steps=steps, has_portable_draws=has_portable_draws)
        return self._run(version.project, setup, stage)

    def _earlier(self, project: Project, setup: Setup) -> ProgramRun | None:
        texts = dict(unsaved(project))
        return next((run for *key, run in self._runs if key == [texts, setup]), None)

    def _run(
        self, project: Project, setup: Setup, stage: str, wanted: Collection[FunctionKey] | None = None
    ) -> ProgramRun:
        run = self._earlier(project, setup)
        if run is None:
            run = self._start(project, setup, stage, None if wanted is None else Listener(project, wanted))
            self._runs.append((dict(unsaved(project)), setup, run))
        return run

    def _start(self, project: Project, setup: Setup, stage: str, listener: Listener | None = None) -> ProgramRun:
        def on_step(steps: int) -> None:
            self._progress(f"{stage}, step", steps, max(setup.steps or setup.least_steps, steps + 1))

        on_step(0)
        run, bench = run_program(self._session, project, setup, on_step, listener)
        self._progress(stage, 1, 1)
        self.unprotected = bench.unprotected
        if listener:
            idle = next((each for each in listener.runs if not each.calls and each.status), None)
            if idle and not (run.raised or run.steps):  # the command itself is wrong
                raise nothing_recorded(idle, bench.unprotected)
            self._on_recorded(listener)
        return run


def _compared(reference: ProgramRun, candidate: ProgramRun) -> Agreement | Departure | Uncompared:
    found = compare_training(reference.trace, candidate.trace)
    shorter = min(reference, candidate, key=lambda each: each.steps)
    ends_early = reference.steps != candidate.steps and shorter.ending is Ending.FINISHED
    is_exact = found is None or (isinstance(found, Agreement) and not found.has_drifted)
    if ends_early and is_exact and shorter.steps <= STEPS_KEPT:
        return Departure(shorter.steps + 1, Quantity.SEQUENCE)
    if isinstance(found, Agreement):  # the last step may only have begun
        return replace(found, steps=min(found.steps, max(shorter.steps, 1)))
    if found is not None:
        return found
    if reference.trace and candidate.trace:
        return Uncompared.NOT_FINITE
    return Uncompared.NO_STEPS if reference.has_run else Uncompared.ORIGINAL_STOPS
