"""What a worker is asked. The type argument of each task is its answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Dict, FrozenSet, Generic, List, Tuple, TypeVar, Union

from .failures import Failure
from .inputs import Hints, Recipe, Scenario
from .rehearsals import Rehearsal
from .replies import (
    CompileReport,
    Machine,
    Mode,
    Observation,
    OldRule,
    Opcheck,
    Probed,
    Record,
    SeenOperator,
    Spelled,
    Unavailable,
)

#: The file that a fragment's lines belong to.
FRAGMENT_FILE = "<fragment>"
_Answer = TypeVar("_Answer")


class Device(Enum):
    CPU = "cpu"
    #: Also ROCm.
    CUDA = "cuda"
    MPS = "mps"
    XPU = "xpu"
    #: An accelerator from outside torch, which need not be a GPU.
    OTHER = "other"
    #: The CPU, with tensors that remember whether they would be on a GPU.
    SIMULATED = "simulated"

    @property
    def is_gpu(self) -> bool:
        return self in (Device.CUDA, Device.MPS, Device.XPU)

    @property
    def is_accelerator(self) -> bool:
        return self.is_gpu or self is Device.OTHER

    @classmethod
    def of_accelerator(cls, kind: str) -> Device:
        return next((each for each in cls if each.is_gpu and each.value == kind), cls.OTHER)


class Jit(Enum):
    SCRIPT = "script"
    TRACE = "trace"
    #: The function scripts itself, by a decorator.
    DECORATED = "decorated"


class Intent(Enum):
    """What a repair means to compute. Rules say it with `torchlift.api.Reference`, which has the same names."""

    UNSTATED = 0
    BYTE_MASKS = 1
    NUMBER_AS_TENSOR = 2
    OLD_PYTORCH = 3
    SAME_VALUES = 4
    WRITES_LAND = 5
    TORCH_DRAWS = 6
    #: What the line computes under the old rules that are named with it.
    OLD_RULE = 7


#: What the fixes of each line mean, by file and line.
Meanings = Dict[str, Dict[int, FrozenSet[Union[Intent, OldRule]]]]


@dataclass(frozen=True)
class Program:
    """One version of something to call, with the slice of the project that it needs."""

    module: str
    #: The function's qualified name.
    name: str
    #: Where it runs, from the project's root.
    folder: str
    #: Texts by file, and the file or folder of each name that can be imported.
    sources: dict[str, str]
    top_level: dict[str, str]
    hints: Hints = field(default_factory=dict)
    mentions_cuda: bool = False
    #: The source of a function that is added to the module, made of lifted-out statements.
    fragment: str | None = None
    #: Its parameters without the receiver, for a scripted function, which has no signature.
    signature: str = ""
    receiver: str = "self"
    #: The slot of each parameter that the original calls something else.
    renamed: dict[str, str] = field(default_factory=dict)
    #: The globals that it could change.
    watched_globals: tuple[str, ...] = ()
    #: Other methods that a recipe may have called first, to fill the object.
    earlier_calls: tuple[str, ...] = ()
    #: It reads `.grad`, so parameters are given one.
    fills_gradients: bool = False
    #: The import name of each file that recorded calls need.
    recorded_modules: dict[str, str] = field(default_factory=dict)
    repairs: Meanings = field(default_factory=dict)
    rehearsal: Rehearsal | None = None


@dataclass(frozen=True)
class Conditions:
    device: Device = Device.CPU
    #: CUDA calls go to `device`, which is something else.
    maps_cuda: bool = False
    #: Where the code raises only because it is old, it gets its old meaning.
    has_old_rules: bool = False
    #: Random numbers come from NumPy, whose streams are the same under every torch.
    has_portable_draws: bool = False
    jit: Jit | None = None
    #: Every element of a random fill is drawn, however many there are.
    has_whole_fills: bool = False


class Task(Generic[_Answer]):
    @property
    def place(self) -> Device:
        """The device that it keeps busy."""
        return Device.CPU


@dataclass(frozen=True)
class Describe(Task[Machine]):
    pass


@dataclass(frozen=True)
class Import(Task[bool]):
    """Runs one statement that imports from an installed package."""

    statement: str


@dataclass(frozen=True)
class Probe(Task[Union[Probed, Unavailable]]):
    device: Device
    backend: str

    @property
    def place(self) -> Device:
        return self.device


@dataclass(frozen=True)
class ProgramTask(Task[_Answer]):
    program: Program
    conditions: Conditions

    @property
    def place(self) -> Device:
        return self.conditions.device


@dataclass(frozen=True)
class DeadEnd:
    """A failure, told apart from where its line stands."""

    exception: str
    detail: str
    statement: str

    @classmethod
    def of(cls, failure: Failure) -> DeadEnd | None:
        return cls(failure.exception, failure.detail, failure.statement) if failure.statement else None


@dataclass(frozen=True)
class Search(ProgramTask[List[Recipe]]):
    """Finds inputs on which the program runs; or answers with the failure of the one that got furthest."""

    attempts: int
    #: The search for the other version found no way past this, so this one ends there too.
    dead_end: DeadEnd | None = None


@dataclass(frozen=True)
class SearchScript(ProgramTask[List[Tuple[Recipe, Observation]]]):
    """As `Search`, with what each take did: a script is too slow to run once more for that."""

    attempts: int


@dataclass(frozen=True)
class Observe(ProgramTask[List[Record]]):
    """The answer ends early where a scenario leaves the accelerator unusable for that process."""

    scenarios: list[Scenario]
    #: Scenarios that are not plain are skipped once the time is used up.
    may_skip: bool = True


@dataclass(frozen=True)
class Spell(ProgramTask[List[Spelled]]):
    """Writes the scenario's call as source: with short numbers and fresh weights first, then more faithfully."""

    scenario: Scenario


@dataclass(frozen=True)
class Paste(ProgramTask[List[str]]):
    """What each of these scripts prints, or the exception that ends it."""

    scripts: list[str]


@dataclass(frozen=True)
class Compile(ProgramTask[Union[CompileReport, Unavailable]]):
    """On the first scenario that runs uncompiled."""

    scenarios: list[Scenario]
    backend: str
    modes: tuple[Mode, ...] = tuple(Mode)


@dataclass(frozen=True)
class DescribeOperators(ProgramTask[List[SeenOperator]]):
    scenarios: list[Scenario]


@dataclass(frozen=True)
class CheckOperator(ProgramTask[Opcheck]):
    scenarios: list[Scenario]
    operator: str


@dataclass(frozen=True)
class Limits:
    #: By the clock, for the whole job. The others count CPU time.
    wall_seconds: float
    call_seconds: float
    compile_seconds: float
    search_seconds: float
    observe_seconds: float
    memory_bytes: int


@dataclass(frozen=True)
class Folders:
    #: Where the code may write, and where in there it seems to be.
    scratch: str
    project: str
    #: Where it really is.
    original: str


@dataclass(frozen=True)
class Job(Generic[_Answer]):
    task: Task[_Answer]
    limits: Limits
    folders: Folders
    #: Otherwise it runs in the worker itself, which then ends.
    may_fork: bool = True
