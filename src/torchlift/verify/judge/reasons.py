"""Why a function has its verdict. `torchlift.report.words` says each of these in English."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from torchlift.verify.worker.protocol.failures import Failure, Place
from torchlift.verify.worker.protocol.inputs import Scenario
from torchlift.verify.worker.protocol.jobs import Device, Jit
from torchlift.verify.worker.protocol.rehearsals import Liberty
from torchlift.verify.worker.protocol.replies import OldRule
from torchlift.verify.worker.protocol.snapshots import Leaf, StandIn, Trait, Where

# How two versions disagree.


class Aspect(Enum):
    """In what two values differ, unless it is a `Trait`."""

    PRESENCE = auto()
    #: Their types, or the text of values that hold no numbers.
    KIND = auto()
    SHAPE = auto()
    DTYPE = auto()


@dataclass(frozen=True)
class Element:
    """The first number that differs."""

    old: complex
    new: complex
    #: None for a lone number, or a digest of very many.
    index: tuple[int, ...] | None


@dataclass(frozen=True)
class ValuesDiffer:
    where: Where
    aspect: Aspect | Trait | Element
    #: None in the version that has no value there.
    old: Leaf | None
    new: Leaf | None


@dataclass(frozen=True)
class NewRaises:
    failure: Failure


@dataclass(frozen=True)
class RefusalChanged:
    """The original's own `raise` or `assert` refused the input."""

    old: Failure
    #: None where the new version takes it.
    new: Failure | None


@dataclass(frozen=True)
class BackwardRaises:
    failure: Failure


@dataclass(frozen=True)
class DrawsDiffer:
    """A generator is left in another state."""


@dataclass(frozen=True)
class HooksSkipped:
    """A layer is no longer called, so what pruning, weight norm or a probe hooked onto it does not run."""

    layer: Where


Difference = ValuesDiffer | HooksSkipped | NewRaises | RefusalChanged | BackwardRaises | DrawsDiffer


@dataclass(frozen=True)
class Example:
    """Code to paste, and what it printed or raised when it was run in each version."""

    code: str
    old_output: str
    new_output: str


@dataclass(frozen=True)
class Counterexample:
    difference: Difference
    scenario: Scenario
    device: Device
    #: The lines that the original ran on it.
    old_lines: frozenset[Place]
    jit: Jit | None = None
    #: The version of the old PyTorch, where the original ran on that.
    old_torch: str | None = None
    example: Example | None = None


# Why runs showed nothing.


class Obstacle(Enum):
    TRAINING_LOOP = auto()
    OTHER_INTERFACE = auto()
    NOT_REACHED = auto()
    UNSTABLE_ORIGINAL = auto()
    ONLY_NAN = auto()
    OTHER_DRAWS = auto()
    TRAINS_OTHERWISE = auto()
    REMOVED_NOT_REACHED = auto()
    #: These keep a statement from being judged on its own.
    PARAMETERS_CHANGED = auto()
    STATE_RENAMED = auto()
    NEEDS_OTHER_CHANGES = auto()
    USES_NOT_RUN = auto()


@dataclass(frozen=True)
class StillRaises:
    """The original raises too, or ran only under the old rules."""

    failure: Failure


@dataclass(frozen=True)
class StandInResult:
    result: StandIn


@dataclass(frozen=True)
class ExpressionDiffers:
    """On its own, which its statement may make up for."""

    counterexample: Counterexample


Shortfall = Failure | Obstacle | StillRaises | StandInResult | ExpressionDiffers

# What is said of a whole function.


@dataclass(frozen=True)
class SourceLine:
    #: In a notebook, the line is counted in the cell.
    cell: int | None
    line: int


@dataclass(frozen=True)
class Differs:
    counterexample: Counterexample
    #: The statement, where it was run lifted out.
    statement: SourceLine | None = None


@dataclass(frozen=True)
class NotRun:
    """The first change that did not run, of `changes` in all."""

    line: SourceLine
    cause: Shortfall
    #: What stood in the way once it was lifted out, if that was something else.
    lifted: Shortfall | None
    changes: int
    changes_run: int


@dataclass(frozen=True)
class NotWhole:
    cause: Shortfall


class OneVersion(Enum):
    ADDED = auto()
    REMOVED = auto()


@dataclass(frozen=True)
class ImportChanged:
    name: str
    #: False where nothing binds the name any longer.
    is_still_bound: bool


@dataclass(frozen=True)
class ImportFails:
    """One that the change added."""

    statement: str
    #: None where a module of the project has no such name.
    failure: Failure | None


Reason = Differs | NotRun | NotWhole | OneVersion | ImportChanged | ImportFails


class Advice(Enum):
    """What the user can supply so that a function runs."""

    INSTALL = auto()
    MORE_TIME = auto()
    MEND_FIRST = auto()
    SEED = auto()
    RUN_THE_CELL = auto()
    RUN_THE_SCRIPT = auto()
    REAL_INPUTS = auto()
    #: The user gave a command already.
    EXAMPLE = auto()


# What limits an agreement.


class Caveat(Enum):
    BECAME_TENSOR = auto()
    BECAME_FLOAT = auto()
    STATE_AS_TENSOR = auto()
    BECAME_BOOLEAN = auto()
    WIDENED = auto()
    FOLLOWS_INPUT = auto()
    FUNCTION_REPLACED = auto()
    #: What a lifted-out statement leaves behind has another dtype, device or strides on some inputs.
    OTHER_FORM = auto()
    #: A result has another type, strides or memory, and all its callers agree.
    CALLERS_AGREE = auto()
    #: A softmax layer that was built earlier now states its `dim`, and this call did not use it.
    SOFTMAX_NOT_CALLED = auto()
    OTHER_STRIDES = auto()
    NO_LONGER_SHARED = auto()
    WRITE_COUNTS = auto()
    OPAQUE = auto()
    CUDA_ON_CPU = auto()
    CUDA_ELSEWHERE = auto()
    SIMULATED_GPU = auto()
    GPU_ARM_NOT_RUN = auto()
    ONLY_COMPILED = auto()
    INHERITED = auto()


@dataclass(frozen=True)
class OriginalRaises:
    failure: Failure


@dataclass(frozen=True)
class RaisesInHalf:
    failure: Failure


@dataclass(frozen=True)
class AlsoRuns:
    jit: Jit


Note = Caveat | Liberty | OriginalRaises | RaisesInHalf | AlsoRuns


@dataclass(frozen=True)
class SameValues:
    """The original's values, gradients aside."""


@dataclass(frozen=True)
class OldTorch:
    version: str


#: What the new version was compared with, where that is not simply the original.
Basis = OldRule | SameValues | OldTorch
