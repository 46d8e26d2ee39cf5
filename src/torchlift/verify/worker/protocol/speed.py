"""What the code that compiles and times the program's step is told, and reports."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Union

from .failures import Place
from .programs import Spot, WatcherSettings
from .replies import Break, Recompile, Unavailable

#: The file whose appearance in the run's folder starts a round of timing.
TURN_FILE = "turn-{}"


class Purpose(Enum):
    FIND_STEP = auto()
    #: Nothing is compiled.
    RUN_EAGERLY = auto()
    COUNT = auto()
    #: After its steps it waits, and repeats the last one in each round.
    TIME = auto()


@dataclass(frozen=True)
class SpeedSettings:
    watcher: WatcherSettings
    purpose: Purpose
    backend: str


class Callee(Enum):
    #: A module whose class is not one of torch's own.
    MODULE = auto()
    #: Such as `nn.Sequential`, whose `compile` method compiles nothing.
    CONTAINER = auto()
    FUNCTION = auto()


@dataclass(frozen=True)
class Entry:
    """A call that the training loop makes, and that builds a part of the loss's graph."""

    spot: Spot
    callee: Callee
    #: Where the function, or the module's `forward`, starts. None outside the project.
    definition: Place | None
    #: Where the project's functions start that ran within it.
    reached: frozenset[Place]
    #: The arguments that were such, by position or name.
    numpy_integers: frozenset[int | str] = frozenset()


@dataclass(frozen=True)
class GraphMade:
    #: How many steps were done before it.
    step: int
    seconds: float
    #: The break that cut it short, if one did.
    end: Place | None
    #: Why its function had to be compiled again, if it had.
    because: Recompile | None


@dataclass(frozen=True)
class StepDone:
    #: From its first compiled call on.
    seconds: float
    #: The tensor operations that ran inside graphs.
    operators: int
    device: str


@dataclass(frozen=True)
class Lap:
    """One round of timing: the seconds of a step."""

    eager: float
    compiled: float


@dataclass(frozen=True)
class NotRepeatable:
    """Repeating the last step raised."""

    error: str


@dataclass(frozen=True)
class InHalf:
    """The program computes in this dtype, or as roughly."""

    dtype: str


class Notice(Enum):
    #: The program calls `torch.compile`.
    COMPILES = auto()


Measurement = Union[Entry, InHalf, Break, Recompile, GraphMade, StepDone, Lap, NotRepeatable, Notice, Unavailable]
