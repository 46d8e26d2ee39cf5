"""What a worker answers. Any job may also answer with a `Failure`."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Union

from .failures import Failure, Place
from .rehearsals import Liberty
from .snapshots import Snapshot, Where


@dataclass(frozen=True)
class Greeting:
    """A worker's first message."""

    can_fork: bool
    #: The exception that keeps it from working.
    fatal: str = ""


@dataclass(frozen=True)
class Answer:
    """What a worker sends for each job."""

    reply: object
    #: The files and folders that the reply rests on, besides the job's own sources.
    files_read: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Accelerator:
    #: As `torch.device` calls it.
    kind: str
    name: str
    #: None where torch does not say.
    free_bytes: int | None


@dataclass(frozen=True)
class Machine:
    python: str
    torch: str
    backends: tuple[str, ...]
    #: The kind of accelerator that this torch was built for, if any; and the one that works.
    built_for: str | None
    accelerator: Accelerator | None
    #: What one that is there raised when it was tried.
    accelerator_error: str = ""


class Generator(Enum):
    TORCH_CPU = auto()
    NUMPY = auto()
    PYTHON = auto()
    ACCELERATOR = auto()


class OldRule(Enum):
    """A way in which the original was run other than as it stands."""

    NUMPY = auto()
    WRITES_LAND = auto()
    VOLATILE = auto()
    TORCH_DRAWS = auto()

    # The rows of `torchlift.api.Drift`.
    KEPT_DIMENSION = auto()
    FLAT_DOT = auto()
    IMPLICIT_DIMENSION = auto()
    SCALAR_INDEX = auto()
    SCALAR_AS_VECTOR = auto()
    PADDED_CAT = auto()
    NUMBER_AS_KEY = auto()
    NUMBER_AS_TEXT = auto()
    NUMBER_IN_JSON = auto()
    VARIABLE_TYPE = auto()
    POINTWISE_LOSS = auto()
    UPSAMPLING_CORNERS = auto()
    FLOAT_ARANGE = auto()
    IDLE_DROPOUT = auto()
    BYTE_MASKS = auto()
    SAMPLING_CORNERS = auto()
    CONTIGUOUS_RESULT = auto()
    INTEGER_DIVISION = auto()
    RECOMPUTED_SCALE = auto()
    TARGET_SHAPE = auto()
    FLOAT_FULL = auto()
    UNCHECKED_DISTRIBUTION = auto()
    RELU_INPUT = auto()
    ZEROED_GRADIENTS = auto()
    PICKLED_CHECKPOINT = auto()
    PYTHON2_SYNTAX = auto()
    PYTHON2_NAME = auto()
    CLASSIC_DIVISION = auto()
    EAGER_LIST = auto()


#: A function on made-up inputs gets these wherever it raises for want of one. It gets the others only on the lines of
#: a fix that names them, since they would let through inputs that no caller passes.
UNASKED_RULES = frozenset({OldRule.NUMPY, OldRule.SCALAR_INDEX, OldRule.BYTE_MASKS})


@dataclass(frozen=True)
class Observation:
    """All that a call did in one scenario."""

    values: Snapshot
    lines: frozenset[Place] = frozenset()
    #: None where no result carries a gradient, or where the backward pass failed.
    gradients: Snapshot | None = None
    backward_failure: Failure | None = None
    #: The next number of each generator, and the generators that the call drew from.
    next_draws: dict[Generator, float] = field(default_factory=dict)
    drew: frozenset[Generator] = frozenset()
    old_rules: frozenset[OldRule] = frozenset()
    asked_for_cuda: bool = False
    #: It used so much of its time that the other version may run out of it without hanging.
    was_slow: bool = False
    #: The layers with parameters that were called as modules, so that their hooks ran.
    layers_called: frozenset[Where] = frozenset()
    liberties: frozenset[Liberty] = frozenset()
    #: The sizes of the large tensors of whose random fill only the start was drawn.
    short_fills: tuple[int, ...] = ()


Record = Union[Observation, Failure]


@dataclass(frozen=True)
class Spelled:
    """A scenario as source."""

    #: Imports, and a variable for each argument.
    set_up: tuple[str, ...]
    call: str
    #: The variables, in the order of `Part.ARGUMENT`; and that of `self`.
    arguments: tuple[str, ...]
    owner: str
    #: From the result to each tensor in it that has a graph.
    tracked_steps: tuple[str, ...]


class MachineFault(Enum):
    """Why compiling fails here, whatever the code."""

    NO_CXX_COMPILER = auto()
    NO_C_COMPILER = auto()
    NO_PYTHON_HEADERS = auto()
    TRITON_MISSING = auto()
    TRITON_BROKEN = auto()
    GPU_TOO_OLD = auto()
    PYTHON_UNSUPPORTED = auto()
    TORCH_TOO_OLD = auto()
    SWITCHED_OFF = auto()


@dataclass(frozen=True)
class Unavailable:
    fault: MachineFault
    #: The version of torch that is too old, or the variable that switches compiling off.
    detail: str = ""


class Probed(Enum):
    """What compiling a small function showed."""

    WORKS = auto()
    NOT_COMPILED = auto()
    WRONG = auto()


class Mode(Enum):
    FULLGRAPH = "fullgraph"
    DEFAULT = "default"


class BreakKind(Enum):
    BRANCH = auto()
    VALUE_READ = auto()
    DYNAMIC_SHAPE = auto()
    RECURRENT_LAYER = auto()
    PACKED_SEQUENCE = auto()
    PYTHON_RANDOM = auto()
    LOGGING = auto()
    NUMPY = auto()
    REQUIRES_GRAD = auto()
    NEW_PARAMETER = auto()
    BACKWARD_HOOKS = auto()
    NO_FAKE_KERNEL = auto()
    FOREIGN_CALL = auto()
    DATA_ASSIGNED = auto()
    FENCE = auto()
    BACKEND = auto()
    OTHER = auto()
    FOREIGN_ITEMS = auto()
    RAISES_IN_TRACING = auto()
    SPARSE = auto()


@dataclass(frozen=True)
class Break:
    kind: BreakKind
    place: Place | None
    #: Dynamo's own headline, and its explanation.
    headline: str
    explanation: str = ""
    #: The custom operator that has no fake kernel.
    operator: str = ""
    #: Dynamo could not resume after it, as in a loop, and runs the whole function uncompiled.
    gives_up: bool = False


class RecompileKind(Enum):
    SIZE = auto()
    #: Two that were equal by chance.
    EQUAL_SIZES = auto()
    #: An attribute that holds a Python number.
    ATTRIBUTE = auto()
    VALUE = auto()
    GRADIENT = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Recompile:
    kind: RecompileKind
    #: The line that depends on what changed, or else where its function starts.
    place: Place | None
    #: What changed, in the user's own names. Of an unknown kind: the guard that failed.
    subject: str


@dataclass(frozen=True)
class CompiledRun:
    record: Record
    breaks: tuple[Break, ...] = ()
    #: How many graphs the first call compiled, and how often one was run.
    graphs: int = 0
    runs: int = 0
    unavailable: Unavailable | None = None
    #: In the later calls.
    recompiles: tuple[Recompile, ...] = ()


@dataclass(frozen=True)
class CompileReport:
    eager: Observation
    modes: dict[Mode, CompiledRun]
    #: The half-precision dtype that the call computes in on its way, if any.
    half: str | None = None
    #: The values that change with what lay in newly allocated memory.
    uninitialised: frozenset[Where] = frozenset()


@dataclass(frozen=True)
class SeenOperator:
    """A custom operator that takes no fake tensors, and the fake kernel that its calls suggest."""

    name: str
    place: Place
    schema: str
    parameters: str
    body: tuple[str, ...]
    is_composite: bool
    #: Where it gives one tensor: a formula for each size, or None for one that depends on values.
    sizes: tuple[str | None, ...] | None
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class Opcheck:
    was_reached: bool
    failure: Failure | None = None
