"""What verification found out about one function."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path


class Verdict(Enum):
    EQUAL = "equal"
    REPAIRED = "repaired"
    DIFFERS = "differs"
    NOT_RUN = "not-run"


class Compiled(Enum):
    ONE_GRAPH = "one-graph"
    BREAKS = "breaks"
    WRONG = "wrong"
    UNAVAILABLE = "unavailable"
    NOT_RUN = "not-run"


@dataclass(frozen=True)
class GraphBreak:
    path: Path
    line: int
    cause: str
    #: `fullgraph` or `default`.
    mode: str
    #: The custom operator that has no fake kernel, if that is the cause.
    operator: str = ""
    #: What a person can do.
    advice: str = ""
    #: False where the compiler named no line, and `line` is where the function starts.
    is_located: bool = True

    @property
    def explained(self) -> str:
        return f"{self.cause}; {self.advice}" if self.advice else self.cause


@dataclass
class Compilation:
    status: Compiled = Compiled.NOT_RUN
    reason: str = ""
    backend: str | None = None
    #: The status in each mode.
    modes: dict[str, Compiled] = field(default_factory=dict)
    breaks: list[GraphBreak] = field(default_factory=list)
    #: Even the default mode, which may split the graph, fails.
    raises: bool = False


@dataclass(frozen=True)
class Confirmation:
    """How one run of changed statements was shown to agree."""

    #: In the old version.
    lines: range
    #: False where it did not run, or ran with nothing to compare against.
    is_confirmed: bool = False
    in_function: bool = False
    on_real_inputs: bool = False


@dataclass
class FunctionResult:
    path: Path
    name: str
    #: Where it starts in the new version.
    line: int
    verdict: Verdict = Verdict.NOT_RUN
    #: The first difference, or why it did not run.
    reason: str = ""
    #: The input that shows the difference.
    input: str = ""
    #: What the user can supply to make it run.
    advice: str = ""
    #: What the original was run as, where it was not run as it stands.
    references: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: `function`, or `fragments` where some changed statements ran lifted out of it.
    scope: str | None = None
    #: The caller through which it was reached.
    through: str | None = None
    device: str | None = None
    runs: int = 0
    largest_error: float | None = None
    compilation: Compilation = field(default_factory=Compilation)
    compilation_before: Compilation | None = None
    confirmations: list[Confirmation] = field(default_factory=list)
    #: The other functions that ran with it, by path and name.
    reached: set[tuple[Path, str]] = field(default_factory=set)
    #: It differs from the old PyTorch's result with or without this change.
    is_inherited: bool = False
    old_text: str = ""
    new_text: str = ""
