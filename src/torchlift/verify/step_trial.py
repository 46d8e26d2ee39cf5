"""Compiles and times the step of the user's program, in one version after another."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.analysis.project.requirements import parse_version
from torchlift.verify.changes.naming import path_from_worker
from torchlift.verify.inputs import hindrances
from torchlift.verify.judge.rounding import TOLERANCES
from torchlift.verify.judge.speed import OLDEST_FOR_STEPS, Profile, Race, Side, profile_of
from torchlift.verify.judge.training import Departure, compare_training
from torchlift.verify.run.bench import unsaved
from torchlift.verify.run.session import Session
from torchlift.verify.run.stepping import SteppedRun
from torchlift.verify.two_versions import Progress
from torchlift.verify.worker.protocol.replies import Break, Unavailable
from torchlift.verify.worker.protocol.speed import Entry, GraphMade, InHalf, Lap, Notice, Purpose, StepDone

#: Enough for a size or a counter that changes to recompile, and then to settle.
_USUAL_STEPS = 6
#: It traces the backward pass too, and generates no code.
_COUNTING_BACKEND = "aot_eager"
_LEAST_ROUNDS, _MOST_ROUNDS = 5, 21

_Texts = tuple[tuple[Path, bytes], ...]


@dataclass(frozen=True)
class Step:
    is_compiled_by_program: bool
    #: The text of its calls that no line could compile.
    calls_left_out: tuple[str, ...] = ()


class StepTrial:
    """Made by the verifier. `find` comes first, and the other methods take versions with the lines that compile."""

    def __init__(self, session: Session, progress: Progress) -> None:
        self._session, self._progress = session, progress
        self.backend = session.options.backend or "inductor"
        self._steps = session.options.steps or _USUAL_STEPS
        #: The relative error of the half precision that the program uses. Other kernels round otherwise.
        self._rounding = 0.0
        self._profiles: dict[tuple[_Texts, Purpose], Profile] = {}
        self._races: dict[tuple[_Texts, _Texts], Race] = {}
        #: The timed runs that wait for their next round: the baseline, and at most one other.
        self._waiting: dict[_Texts, SteppedRun] = {}

    @property
    def can_measure(self) -> bool:
        return (parse_version(self._session.machine.torch) or (0, 0)) >= OLDEST_FOR_STEPS

    def find(self, project: Project) -> Step | None:
        """Leaves the step's calls for rules to ask. None if this version does not train."""
        found = self._run(project, Purpose.FIND_STEP, "Finding the step")
        found.close()
        if not found.run.has_run or not found.run.steps:
            return None
        self._steps = min(self._steps, found.run.steps)
        self._rounding = max((TOLERANCES[each.dtype] for each in found.reported(InHalf)), default=0.0)
        entries, compiles = found.reported(Entry), bool(found.reported(Notice))
        return Step(compiles, tuple(hindrances.note_step(project, entries, needs_line=not compiles)))

    def count(self, project: Project, reference: Project) -> Profile:
        """Leaves what hindered the compiler for rules to ask. Losses are compared with the reference's eager ones."""
        profile = self._checked(self._profile(project, Purpose.COUNT, "Asking the compiler"), reference)
        profile.functions = hindrances.note_hitches(project, [each.cause for each in profile.hitches])
        places = filter(None, (each.cause.place for each in profile.hitches))
        profile.lines = {(path_from_worker(project.sources.root, each.file), each.line) for each in places}
        return profile

    def race(self, before: Project, after: Project, reference: Project) -> Race:
        """Both wait in their own processes, and take turns."""
        key = tuple(unsaved(before)), tuple(unsaved(after))
        if key not in self._races:
            for texts in self._waiting.keys() - set(key):
                self._waiting.pop(texts).close()
            runs = [self._timed(before, "Compiling the original"), self._timed(after, "Compiling the result")]
            sides = [Side(_profile_of(each)) for each in runs]
            self._checked(sides[0].profile, before)
            self._checked(sides[1].profile, reference)
            sides[0].first_eager_seconds = self._eager(before).first_step_seconds
            self._take_turns(dict(zip(runs, sides, strict=True)))
            if runs[0] is runs[1]:
                sides[0].laps, sides[0].untimed = sides[1].laps, sides[1].untimed
            self._races[key] = Race(*sides)
        return self._races[key]

    def _take_turns(self, sides: dict[SteppedRun, Side]) -> None:
        deadline = time.monotonic() + self._session.options.timeout / 3
        for done in range(_MOST_ROUNDS):
            if done >= _LEAST_ROUNDS and time.monotonic() > deadline:
                break
            self._progress("Timing", done, _MOST_ROUNDS)
            for run, side in sides.items():
                if side.profile.run.has_run and side.untimed is None:
                    lap = run.lap()
                    if isinstance(lap, Lap):
                        side.laps.append(lap)
                    else:
                        side.laps, side.untimed = [], lap
        self._progress("Timing", 1, 1)

    def _timed(self, project: Project, stage: str) -> SteppedRun:
        texts = tuple(unsaved(project))
        if texts not in self._waiting:
            self._waiting[texts] = self._run(project, Purpose.TIME, stage)
        return self._waiting[texts]

    def _checked(self, profile: Profile, reference: Project) -> Profile:
        found = compare_training(self._eager(reference).run.trace, profile.run.trace, self._rounding)
        profile.departure = found if isinstance(found, Departure) else None
        return profile

    def _eager(self, project: Project) -> Profile:
        return self._profile(project, Purpose.RUN_EAGERLY, "Running it uncompiled")

    def _profile(self, project: Project, purpose: Purpose, stage: str) -> Profile:
        key = tuple(unsaved(project)), purpose
        if key not in self._profiles:
            run = self._run(project, purpose, stage)
            run.close()
            self._profiles[key] = _profile_of(run)
        return self._profiles[key]

    def _run(self, project: Project, purpose: Purpose, stage: str) -> SteppedRun:
        self._progress(stage, 0, 1)
        backend = self.backend if purpose is Purpose.TIME else _COUNTING_BACKEND
        run = SteppedRun(self._session, project, purpose, backend, self._steps)
        self._progress(stage, 1, 1)
        return run


def _profile_of(run: SteppedRun) -> Profile:
    profile = profile_of(run.project, run.run, run.reported(Break), run.reported(GraphMade), run.reported(StepDone))
    profile.unavailable = next(iter(run.reported(Unavailable)), None)
    return profile
