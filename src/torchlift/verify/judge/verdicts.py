"""What verification found out about one function."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from torchlift.verify.judge.reasons import Advice, Basis, Counterexample, Differs, Note, Reason, ValuesDiffer
from torchlift.verify.worker.protocol.failures import Failure
from torchlift.verify.worker.protocol.jobs import Device
from torchlift.verify.worker.protocol.replies import Break, Mode, Recompile, Unavailable

#: A file, and the qualified name of a function in it.
FunctionKey = tuple[Path, str]


class Verdict(Enum):
    EQUAL = "equal"
    REPAIRED = "repaired"
    DIFFERS = "differs"
    NOT_RUN = "not-run"


class Extent(Enum):
    FUNCTION = "function"
    #: Some changed statements ran only lifted out of it.
    FRAGMENTS = "fragments"


class Compiled(Enum):
    ONE_GRAPH = "one-graph"
    BREAKS = "breaks"
    WRONG = "wrong"
    UNAVAILABLE = "unavailable"
    NOT_RUN = "not-run"


class NotCompiled(Enum):
    NOT_WHOLE = auto()
    NEEDS_GPU = auto()
    NO_TENSOR_OPERATION = auto()
    UNINITIALISED = auto()


@dataclass(frozen=True)
class OnlyThrough:
    """It ran only through a caller that is not one graph."""

    caller: str


@dataclass(frozen=True)
class TooSlow:
    failure: Failure


@dataclass(frozen=True)
class Graphs:
    """It was split, and Dynamo did not say where."""

    count: int


CompileReason = NotCompiled | OnlyThrough | TooSlow | Graphs | Break | ValuesDiffer | Unavailable | Failure


@dataclass(frozen=True)
class GraphBreak:
    path: Path
    line: int
    cause: Break | Graphs
    mode: Mode

    @property
    def is_located(self) -> bool:
        """False where the compiler named no line, and `line` is where the function starts."""
        return isinstance(self.cause, Break) and self.cause.place is not None


@dataclass
class Compilation:
    status: Compiled = Compiled.NOT_RUN
    reason: CompileReason | None = None
    backend: str | None = None
    modes: dict[Mode, Compiled] = field(default_factory=dict)
    breaks: list[GraphBreak] = field(default_factory=list)
    #: Even the default mode, which may split the graph, fails.
    raises: bool = False
    #: In the default mode: the graphs of the first call, and why a later call still recompiled.
    graphs: int = 0
    recompiles: tuple[Recompile, ...] = ()


@dataclass(frozen=True)
class Confirmation:
    """How one run of changed statements was shown to agree."""

    #: In the old version.
    lines: range
    #: False where it did not run, or ran with nothing to compare against.
    is_confirmed: bool = False
    in_function: bool = False
    on_real_inputs: bool = False


@dataclass(eq=False)
class FunctionResult:
    path: Path
    name: str
    #: Where it starts in the new version.
    line: int
    verdict: Verdict = Verdict.NOT_RUN
    reason: Reason | None = None
    advice: Advice | None = None
    bases: set[Basis] = field(default_factory=set)
    notes: set[Note] = field(default_factory=set)
    extent: Extent | None = None
    #: The caller through which it was reached.
    through: str | None = None
    #: The device really used, so never the simulated one.
    device: Device | None = None
    runs: int = 0
    #: None where nothing was compared.
    largest_error: float | None = None
    compilation: Compilation = field(default_factory=Compilation)
    compilation_before: Compilation | None = None
    confirmations: list[Confirmation] = field(default_factory=list)
    #: The other functions that ran with it.
    reached: set[FunctionKey] = field(default_factory=set)
    #: The top-level definitions of its file that have no part in that difference.
    unneeded: set[str] = field(default_factory=set)
    #: It differs from the old PyTorch's result with or without this change.
    is_inherited: bool = False
    old_text: str = ""
    new_text: str = ""

    @property
    def key(self) -> FunctionKey:
        return self.path, self.name

    @property
    def counterexample(self) -> Counterexample | None:
        return self.reason.counterexample if isinstance(self.reason, Differs) else None

    @property
    def is_wrong(self) -> bool:
        return self.verdict is Verdict.DIFFERS or self.compilation.status is Compiled.WRONG

    @property
    def is_unchecked(self) -> bool:
        """It runs, and there was nothing to compare it with, or one of its changes."""
        is_compared = self.largest_error is not None and all(each.is_confirmed for each in self.confirmations)
        return self.verdict is Verdict.REPAIRED and not is_compared
