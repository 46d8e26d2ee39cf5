"""What the watcher, inside a run of the user's whole program, is told and reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Tuple, Union

from .jobs import Meanings
from .replies import OldRule

#: Later steps are only counted.
STEPS_KEPT = 200
#: An expression's first line and column, and its last line and the column after it.
Site = Tuple[int, int, int, int]


@dataclass(frozen=True)
class OldRules:
    """The program gets the old behaviour wherever it would raise, and these as well."""

    #: They change what runs today, so they need a reason.
    silent: frozenset[OldRule] = frozenset()
    repairs: Meanings = field(default_factory=dict)
    trusts_checkpoints: bool = False
    #: By file: the divisions, and the calls that gave lists or floats, which are to do what they did in Python 2.
    python2: dict[str, frozenset[Site]] = field(default_factory=dict)


@dataclass(frozen=True)
class WatcherSettings:
    #: Where events are saved.
    folder: str
    #: The scratch copy, and the real project, from which an installed package may still be imported.
    roots: tuple[str, ...]
    files: frozenset[str]
    #: It is held before the step after this one.
    steps: int | None
    old_rules: OldRules | None
    has_portable_draws: bool


@dataclass(frozen=True)
class Spot:
    """An expression of the project, as Python places the instruction that was running."""

    #: Empty in a notebook's cell, which does not know its file.
    file: str
    line: int
    #: The first column, the last line and the column after it, in bytes. Python 3.10 does not know them.
    extent: tuple[int, int, int] | None = None
    cell_source: str = ""


@dataclass(frozen=True)
class Operands:
    """Of one call of a torch function."""

    operation: str = ""
    shapes: tuple[tuple[int, ...], ...] = ()
    dtypes: tuple[str, ...] = ()
    has_graph: bool = False
    #: For a checkpoint.
    classes: tuple[str, ...] = ()
    is_trusted: bool = False


@dataclass(frozen=True)
class Needed:
    """The old rule makes a difference here."""

    rule: OldRule
    spot: Spot
    operands: Operands
    #: Today's PyTorch raises for want of it.
    raises: bool


@dataclass(frozen=True)
class NotNeeded:
    """An expression that needed the rule also ran without."""

    rule: OldRule
    spot: Spot


class Lack(Enum):
    PACKAGE = auto()
    FILE = auto()
    NETWORK = auto()


@dataclass(frozen=True)
class Raised:
    """An exception that ended a process or a thread."""

    #: As in `TypeError: ...`.
    error: str
    #: The project's frames, the innermost first.
    spots: tuple[Spot, ...] = ()
    #: What the machine lacks, if that is the cause, and its name.
    lack: Lack | None = None
    lacking: str = ""
    #: `error` before it was shortened for people. Rules look for words in it.
    in_full: str = ""


@dataclass(frozen=True)
class Backward:
    #: How many steps were done before it.
    step: int
    loss: float
    spot: Spot | None


@dataclass(frozen=True)
class Update:
    """An optimiser's step."""

    step: int
    gradient_norm: float
    #: Evenly spread over all its parameters, after the step.
    sample: tuple[float, ...]


@dataclass(frozen=True)
class Counted:
    """The steps of the busiest optimiser, or the backward passes of a program that makes no optimiser."""

    steps: int


@dataclass(frozen=True)
class AskedForCuda:
    """There is no GPU, so it got the CPU."""

    spot: Spot


class Signal(Enum):
    #: It has done the steps that were asked for, and waits to be ended.
    ENOUGH = auto()
    #: It drew random numbers that another version of torch would not draw.
    OWN_DRAWS = auto()


Happening = Union[Needed, NotNeeded, Raised, Backward, Update, Counted, AskedForCuda, Signal]
