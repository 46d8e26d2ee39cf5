"""Rules, and what they report."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import TYPE_CHECKING, Any

from torchlift.analysis.libraries.arrivals import OLDEST_TORCH
from torchlift.analysis.libraries.drift import Drift
from torchlift.rewrite.changes import Change

if TYPE_CHECKING:
    from torchlift.rewrite.context import Context


class Severity(IntEnum):
    """Worst first."""

    WRONG_RESULT = 0
    CRASH = 1
    GRAPH_BREAK = 2
    STYLE = 3

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


class FixClass(Enum):
    SAFE = "safe"
    UNSAFE = "unsafe"
    REPAIR = "repair"
    MANUAL = "manual"


class Proof(IntEnum):
    """What a run must have been, to confirm an unsafe fix. Each also serves for those before it."""

    #: The changed statements ran, perhaps lifted out of their function.
    STATEMENTS = 0
    #: They ran in their function, so that a backward pass went through them.
    FUNCTION = 1
    #: They ran on inputs from the user: the fix rests on what real callers pass, which a guess cannot show.
    REAL_INPUTS = 2
    #: The program's step was compiled with and without it. `migrate --compile --run` alone makes such a fix.
    COMPILED_STEP = 3


class Reference(Enum):
    """What a repair means to compute, as a way of running the original."""

    #: A write to an indexed copy reaches the indexed tensor.
    WRITES_LAND = "writes-land"
    #: Comparisons give 0/1 bytes, as before PyTorch 1.2.
    BYTE_MASKS = "byte-masks"
    #: The same values; only gradients change.
    SAME_VALUES = "same-values"
    #: The same values and gradients, with a tensor where there was a Python number.
    NUMBER_AS_TENSOR = "number-as-tensor"
    #: Python's and NumPy's samplers draw from torch's generator, and a number may become a tensor.
    TORCH_DRAWS = "torch-draws"
    #: What the old PyTorch computed, which only `--old-python` can show.
    OLD_PYTORCH = "old-pytorch"


class Cost(IntEnum):
    """How much inference a rule asks for. It decides when the rule runs, and cheaper rules go first."""

    #: It looks at a few uncommon names or statements.
    LOW = 0
    #: It asks what everyday expressions hold. Where only safe fixes are made, it waits until the others are done.
    HIGH = 1


@dataclass(frozen=True)
class Fix:
    """Changes that are made together or not at all."""

    changes: Sequence[Change]
    kind: FixClass = FixClass.SAFE
    #: What differs afterwards, or what the fix takes for granted.
    note: str = ""
    needs: Proof = Proof.STATEMENTS
    reference: Reference | None = None
    #: The custom operator that must pass `opcheck`, and compile in this function, for the fix to be kept.
    operator: str = ""
    #: It is only worth having if it removes a graph break, so `migrate` compiles with and without it.
    for_graph: bool = False
    #: Names a compiler setting that several findings in a file may each ask for, by the same change. It needs
    #: `--compile`.
    setting: str = ""
    #: Names a change that takes several fixes, such as a definition and its calls. `migrate` keeps all or none.
    group: str = ""
    #: Modules that the templates name, and that need not be installed beside torchlift, such as `scipy.special`.
    modules: Sequence[str] = ()
    #: The old behaviour that it gives back. The original is run under that rule, and the two are compared.
    restores: Drift | None = None
    #: It leaves something for the user to do, which the note says and the summary repeats.
    is_partial: bool = False


@dataclass(frozen=True)
class Finding:
    message: str
    severity: Severity = Severity.STYLE
    #: None makes the finding manual.
    fix: Fix | None = None
    #: Made in place of `fix` when that is not allowed and this is.
    fallback: Fix | None = None
    #: Where to report, if not at the matched node.
    at: ast.AST | None = None


@dataclass(frozen=True)
class Rule:
    name: str
    node_types: tuple[type[ast.AST], ...]
    check: Callable[[Any, Context], Finding | None]
    #: The rule is run only on nodes known by one of these names: `a.b`, `a.b(...)` and `a.b[...]` are known as `b`.
    #: A call is also known by its aliases and base classes. Other types of node have no name, and are all run on.
    named: frozenset[str] = frozenset()
    #: The rule is run only where this regular expression matches in the file, or in one that may run with it.
    if_text: str = ""
    #: False for a rule that runs only when it is selected by its own name.
    by_default: bool = True
    cost: Cost = Cost.LOW
    #: The rule asks what a run saw of custom operators, so `migrate` runs their callers before it rewrites.
    needs_run: bool = False
    #: The rule that used to make these findings. A comment that ignores that one ignores this one too.
    split_from: str = ""
    #: The oldest PyTorch on which its output works. Names that came later are known to the engine, and need no mention.
    needs_torch: tuple[int, int] = OLDEST_TORCH
    #: Once the user's program has been run, the rule also gets every node of these types, whatever `named` and
    #: `if_text` say. That is for what only a run can show.
    after_run: tuple[type[ast.AST], ...] = ()

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.check) or ""

    @property
    def summary(self) -> str:
        return " ".join(self.doc.partition("\n\n")[0].split())


def rule(
    *node_types: type[ast.AST],
    named: Iterable[str] = (),
    if_text: str = "",
    by_default: bool = True,
    cost: Cost = Cost.LOW,
    needs_run: bool = False,
    split_from: str = "",
    needs_torch: tuple[int, int] = OLDEST_TORCH,
    after_run: Iterable[type[ast.AST]] = (),
) -> Callable[[Callable[[Any, Context], Finding | None]], Rule]:
    """Makes a function a rule. `legacy_variable` is the rule `legacy-variable`, of the family `legacy`."""
    names = frozenset(named)

    def decorate(check: Callable[[Any, Context], Finding | None]) -> Rule:
        name = check.__name__.replace("_", "-")
        options = by_default, cost, needs_run, split_from, needs_torch, tuple(after_run)
        return Rule(name, node_types, check, names, if_text, *options)

    return decorate
