"""What runs of the user's whole program showed."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from torchlift.verify.judge.training import Agreement, Departure, Trace
from torchlift.verify.judge.verdicts import Verdict
from torchlift.verify.worker.protocol.failures import is_out_of_device_memory
from torchlift.verify.worker.protocol.programs import Backward, Needed, NotNeeded, Raised, Spot


class Ending(Enum):
    FINISHED = auto()
    #: By us, after one step or more.
    STOPPED = auto()
    #: By us, for it made no step in time.
    STALLED = auto()
    FAILED = auto()


@dataclass(eq=False)
class ProgramRun:
    """All the user's commands, one after the other."""

    ending: Ending = Ending.FINISHED
    steps: int = 0
    trace: Trace = field(default_factory=list)
    #: None also where it failed without an exception of Python's. The status and the last line then say why.
    raised: Raised | None = None
    status: int | None = None
    last_line: str = ""
    needed: list[Needed] = field(default_factory=list)
    not_needed: set[NotNeeded] = field(default_factory=set)
    #: Where it asked for a GPU, and got the CPU.
    cuda: list[Spot] = field(default_factory=list)
    has_own_draws: bool = False

    @property
    def has_run(self) -> bool:
        return self.ending in (Ending.FINISHED, Ending.STOPPED)

    @property
    def has_finished(self) -> bool:
        return self.ending is Ending.FINISHED

    @property
    def has_failed(self) -> bool:
        return self.ending is Ending.FAILED

    @property
    def is_out_of_memory(self) -> bool:
        """On its accelerator, which is no fix's fault."""
        return self.raised is not None and is_out_of_device_memory(self.raised.error)

    @property
    def diverges_at(self) -> int | None:
        """The step, from 1, from which each has a loss that is not finite. A scaled loss may overflow now and then."""
        losses = [each for each in self.trace if isinstance(each, Backward)]
        spoilt = {each.step for each in losses if not math.isfinite(each.loss)}
        last_sound = max((each.step for each in losses if each.step not in spoilt), default=-1)
        return min((step + 1 for step in spoilt if step > last_sound), default=None)

    def got_further_than(self, failed: ProgramRun) -> bool:
        if self.steps != failed.steps or not self.has_failed:
            return self.steps >= failed.steps
        if self.raised and failed.raised:
            return self.raised.error != failed.raised.error
        return self.last_line != failed.last_line


class Yardstick(Enum):
    #: It needed no old rule.
    ORIGINAL = auto()
    OLD_RULES = auto()
    #: The old rules, and Python 2's as well.
    AS_PYTHON2 = auto()
    OLD_TORCH = auto()


class Uncompared(Enum):
    NO_STEPS = auto()
    ORIGINAL_STOPS = auto()
    NOT_FINITE = auto()
    UNREPEATABLE = auto()
    OWN_DRAWS = auto()


@dataclass(frozen=True)
class Contest:
    """The new version's training against a reference's."""

    yardstick: Yardstick
    reference: ProgramRun
    candidate: ProgramRun
    finding: Agreement | Departure | Uncompared


@dataclass
class ProgramResult:
    commands: tuple[str, ...]
    before: ProgramRun
    after: ProgramRun
    contest: Contest
    #: The comparison with the old PyTorch, where that showed nothing.
    void: Contest | None = None
    #: The fixes that the reference holds too, as it cannot run without them or they change results on purpose.
    shared_fixes: int = 0
    #: The old rules that the new version still needs.
    unmended: list[Needed] = field(default_factory=list)
    #: A repair changed what it computes.
    is_repaired: bool = False
    #: On today's PyTorch, the reference departs from the old PyTorch as early as the new version does.
    is_inherited: bool = False

    @property
    def verdict(self) -> Verdict:
        finding = self.contest.finding
        if self.after.is_out_of_memory and not isinstance(finding, Departure):
            return Verdict.NOT_RUN
        if isinstance(finding, Departure) or (self.after.has_failed and self.before.has_finished):
            return Verdict.DIFFERS
        if self.after.has_failed and self.before.has_run and self.before.steps > self.after.steps:
            return Verdict.DIFFERS
        if not self.after.has_run or self.is_revived_in_vain:
            return Verdict.NOT_RUN
        if self.before.has_failed and (self.after.has_finished or self.after.steps >= self.before.steps):
            return Verdict.REPAIRED
        if isinstance(finding, Uncompared) or self.before.has_failed:
            return Verdict.NOT_RUN
        return Verdict.REPAIRED if self.is_repaired else Verdict.EQUAL

    @property
    def is_wrong(self) -> bool:
        return self.verdict is Verdict.DIFFERS or not self.after.has_run or self.is_revived_in_vain

    @property
    def is_revived_in_vain(self) -> bool:
        """It has stopped raising, and does not train."""
        return self.before.has_failed and self.after.diverges_at is not None

    @property
    def cannot_start(self) -> bool:
        """It lacks a package or a file, and so has shown nothing."""
        return not self.after.steps and self.after.raised is not None and self.after.raised.lack is not None
