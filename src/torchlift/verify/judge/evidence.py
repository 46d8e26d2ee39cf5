"""Adds up the rulings on one target."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchlift.verify.judge.reasons import Basis, Counterexample, Note, Shortfall
from torchlift.verify.judge.rulings import Agreed, BothRefuse, Disagreed, Ruling, Unchecked, Undecided
from torchlift.verify.judge.values import is_tensor
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.inputs import Scenario
from torchlift.verify.worker.protocol.jobs import Device
from torchlift.verify.worker.protocol.rehearsals import Liberty
from torchlift.verify.worker.protocol.replies import Observation
from torchlift.verify.worker.protocol.snapshots import Part


@dataclass(frozen=True)
class WorkingRun:
    """A scenario on which the new version runs, and the lines that it ran."""

    scenario: Scenario
    lines: frozenset[Place]
    device: Device = Device.CPU


@dataclass
class Evidence:
    #: The lines that ran in the new version and in the old, where the two agreed.
    agreed_new: set[Place] = field(default_factory=set)
    agreed_old: set[Place] = field(default_factory=set)
    #: The lines that ran where there was nothing to compare with.
    unchecked_new: set[Place] = field(default_factory=set)
    unchecked_old: set[Place] = field(default_factory=set)
    #: The lines that agreed on inputs from the user.
    real_new: set[Place] = field(default_factory=set)
    #: The first of each.
    counterexample: Counterexample | None = None
    shortfall: Shortfall | None = None
    is_repaired: bool = False
    bases: set[Basis] = field(default_factory=set)
    notes: set[Note] = field(default_factory=set)
    liberties: set[Liberty] = field(default_factory=set)
    devices: set[Device] = field(default_factory=set)
    largest_error: float = 0.0
    working: list[WorkingRun] = field(default_factory=list)
    handles_tensors: bool = False
    #: The original, run on today's PyTorch, differs from the old PyTorch just as well.
    is_inherited: bool = False

    def add(self, ruling: Ruling, scenario: Scenario, device: Device) -> None:
        match ruling:
            case Agreed() if scenario.is_empty and not self.working:
                pass  # almost any two versions agree on no numbers
            case Agreed():
                self.agreed_new |= ruling.new.lines
                self.agreed_old |= ruling.old.lines
                if scenario.is_real:
                    self.real_new |= ruling.new.lines
                self.is_repaired |= ruling.is_repaired
                self.bases |= ruling.bases
                self.notes |= ruling.notes
                self.largest_error = max(self.largest_error, ruling.largest_error)
                self._count(scenario, ruling.new, device)
            case Unchecked(old, new):
                self.is_repaired = True
                self.unchecked_new |= new.lines
                if isinstance(old, Observation):
                    self.unchecked_old |= old.lines
                self._count(scenario, new, device)
            case BothRefuse(place) if place is not None:
                self.agreed_old.add(place)
            case Disagreed(difference, old, jit):
                self.counterexample = self.counterexample or Counterexample(
                    difference, scenario, device, old.lines, jit
                )
            case Undecided(shortfall, notes):
                self.notes |= notes
                self.fall_short(shortfall)

    def fall_short(self, shortfall: Shortfall | None) -> None:
        self.shortfall = self.shortfall or shortfall

    def _count(self, scenario: Scenario, new: Observation, device: Device) -> None:
        self.devices.add(device)
        self.liberties |= new.liberties
        self.working.append(WorkingRun(scenario, new.lines, device))
        self.handles_tensors |= any(
            where.part in (Part.RESULT, Part.ARGUMENT) and "." not in where.steps and is_tensor(leaf)
            for where, leaf in new.values.items()
        )
