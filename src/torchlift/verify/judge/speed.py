"""What compiling the program's step showed, and whether one version of it is better than another."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.verify.judge.programs import ProgramRun
from torchlift.verify.judge.training import Departure
from torchlift.verify.judge.verdicts import FunctionKey
from torchlift.verify.worker.protocol.replies import Break, Recompile, Unavailable
from torchlift.verify.worker.protocol.speed import GraphMade, Lap, NotRepeatable, StepDone

#: The first that can switch compiling off and on in a running program.
OLDEST_FOR_STEPS = (2, 6)
#: Two processes that run the same code differ by about this much, however often they are timed.
_NOISE = 1.05


@dataclass(frozen=True)
class Hitch:
    """A break, or the recompilations that one thing causes, and the graphs that are owed to it."""

    cause: Break | Recompile
    graphs: int = 0
    #: What the backend took for those graphs.
    seconds: float = 0.0


@dataclass(eq=False)
class Profile:
    """A few compiled steps of one version."""

    #: Whose lines the hitches name.
    project: Project
    run: ProgramRun
    graphs: int = 0
    hitches: list[Hitch] = field(default_factory=list)
    #: Those that the hitches are in.
    functions: set[FunctionKey] = field(default_factory=set)
    lines: set[tuple[Path, int]] = field(default_factory=set)
    #: The tensor operations that ran inside graphs, in the last step.
    operators: int = 0
    first_step_seconds: float | None = None
    #: Of all its steps, and so of all its compiling.
    warm_up_seconds: float | None = None
    device: str = ""
    #: Its last step still recompiled.
    is_unsettled: bool = False
    #: From the same steps, run eagerly.
    departure: Departure | None = None
    unavailable: Unavailable | None = None

    @property
    def breaks(self) -> int:
        return sum(isinstance(each.cause, Break) for each in self.hitches)

    @property
    def recompiles(self) -> int:
        return sum(each.graphs for each in self.hitches if isinstance(each.cause, Recompile))

    @property
    def works(self) -> bool:
        return self.run.has_run and self.departure is None

    def improves_on(self, other: Profile) -> bool:
        """A break in a loop leaves no graph at all, so fewer graphs alone prove nothing."""
        if not self.works or not other.works:
            return self.works
        if (self.graphs, self.breaks) < (other.graphs, other.breaks) and self.operators >= other.operators * 0.9:
            return True
        return self.breaks < other.breaks and self.operators > other.operators * 1.1

    def only_delays(self, other: Profile) -> bool:
        """Whether its steps take much longer to compile, with no more of their work inside graphs."""
        is_late = (self.warm_up_seconds or 0) > (other.warm_up_seconds or 0) * 1.3 + 1
        return is_late and other.works and self.operators <= other.operators * 1.1


def profile_of(
    project: Project, run: ProgramRun, breaks: Sequence[Break], graphs: Sequence[GraphMade], steps: Sequence[StepDone]
) -> Profile:
    profile = Profile(project, run, len(graphs), hitches_of(breaks, graphs))
    if steps:
        profile.operators, profile.device = steps[-1].operators, steps[-1].device
        profile.first_step_seconds = steps[0].seconds
        profile.warm_up_seconds = sum(each.seconds for each in steps)
        profile.is_unsettled = len(steps) > 2 and any(each.because and each.step == len(steps) - 1 for each in graphs)
    return profile


def hitches_of(breaks: Sequence[Break], graphs: Sequence[GraphMade]) -> list[Hitch]:
    """Dynamo meets one break again in each function around it, so a line counts once. The costliest come first."""
    by_place: dict[object, Break] = {}
    for each in breaks:
        first = by_place.setdefault(each.place or each.headline, each)
        by_place[each.place or each.headline] = replace(first, gives_up=first.gives_up or each.gives_up)
    counts: Counter[Break | Recompile] = Counter(dict.fromkeys(by_place.values(), 0))
    seconds: dict[Break | Recompile, float] = {}
    for graph in graphs:
        if cause := graph.because or by_place.get(graph.end):
            counts[cause] += 1
            seconds[cause] = seconds.get(cause, 0.0) + graph.seconds
    hitches = [Hitch(cause, count, seconds.get(cause, 0.0)) for cause, count in counts.items()]
    return sorted(hitches, key=lambda each: (isinstance(each.cause, Recompile), -each.graphs))


@dataclass(frozen=True)
class Spread:
    """The quartiles of several rounds."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Spread:
        return cls(*statistics.quantiles(values, n=4, method="inclusive"))


def ratio(first: Sequence[float], second: Sequence[float]) -> Spread:
    """Round by round, so that what slows both down cancels out."""
    return Spread.of([a / b for a, b in zip(first, second, strict=True)])


def is_slower(first: Sequence[float], second: Sequence[float]) -> bool:
    """Beyond noise: in three rounds of four."""
    return ratio(first, second).low > _NOISE


@dataclass
class Side:
    profile: Profile
    laps: list[Lap] = field(default_factory=list)
    #: Why there are none, although it ran.
    untimed: NotRepeatable | None = None
    first_eager_seconds: float | None = None

    @property
    def eager(self) -> list[float]:
        return [each.eager for each in self.laps]

    @property
    def compiled(self) -> list[float]:
        return [each.compiled for each in self.laps]


@dataclass(frozen=True)
class Race:
    before: Side
    after: Side

    @property
    def is_timed(self) -> bool:
        return bool(self.before.laps and self.after.laps)

    @property
    def compiling_pays(self) -> bool:
        after = self.after
        if not after.laps or not after.profile.works or after.profile.is_unsettled:
            return False
        return is_slower(after.eager, after.compiled) and (
            not self.is_timed or is_slower(self.before.eager, after.compiled)
        )

    @property
    def is_setback(self) -> bool:
        """Whether the result is worse: compiled, or as it will run where compiling does not pay."""
        if self.after.profile.run.is_out_of_memory:  # it shared the device with the original
            return False
        if self.before.profile.works and not self.after.profile.works:
            return True
        if self.after.profile.departure and not self.before.profile.departure:
            return True  # an error that becomes a wrong result is no gain
        if not self.is_timed:
            return False
        is_slower_eagerly = not self.compiling_pays and is_slower(self.after.eager, self.before.eager)
        return (self.before.profile.works and self.is_slower_compiled) or is_slower_eagerly

    @property
    def is_slower_compiled(self) -> bool:
        """It takes less to give a change up than to claim a gain: only the median need be beyond the noise."""
        spread = ratio(self.after.compiled, self.before.compiled)
        return spread.low > 1 and spread.median > _NOISE


class Unmeasured(Enum):
    DOES_NOT_TRAIN = auto()
    NEEDS_GPU = auto()
    NO_STEP = auto()
    TORCH_TOO_OLD = auto()


class Compiling(Enum):
    """What became of the line that compiles."""

    ADDED = auto()
    ALREADY = auto()
    NOT_ADDED = auto()


@dataclass(frozen=True)
class SpeedResult:
    backend: str
    race: Race
    compiling: Compiling
    #: The original does not train, so `before` has all the fixes but those for the compiler.
    starts_from_repairs: bool = False
    calls_left_out: tuple[str, ...] = ()
