"""What a migration made, and why it held a fix back."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.verify import FunctionResult, KernelFault, NoGain


@dataclass(frozen=True)
class RolledBack:
    """With the fix, this function differed."""

    result: FunctionResult


class Unconfirmed(Enum):
    ONLY_LIFTED = auto()
    MADE_UP_INPUTS = auto()
    NOTHING_TO_COMPARE = auto()
    NOTHING_TO_RUN = auto()


@dataclass(frozen=True)
class DidNotRun:
    result: FunctionResult


@dataclass(frozen=True)
class KernelRefused:
    operator: str
    fault: KernelFault


@dataclass(frozen=True)
class HeldBack:
    """A fix that was tried and not kept."""

    diagnostic: Diagnostic
    reason: RolledBack | Unconfirmed | DidNotRun | KernelRefused | NoGain

    @property
    def is_rolled_back(self) -> bool:
        return isinstance(self.reason, RolledBack)


@dataclass
class Migration:
    files: dict[Path, FileResult]
    functions: list[FunctionResult]
    held_back: dict[Key, HeldBack]
