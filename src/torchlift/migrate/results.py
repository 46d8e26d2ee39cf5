"""What a migration made, and why it held a fix back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from torchlift.analysis.project.dating import Dating
from torchlift.analysis.project.files import Project
from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.rewrite.rules import Proof
from torchlift.source.tracking import nearest_line
from torchlift.verify import (
    Contest,
    FunctionResult,
    KernelFault,
    NoGain,
    Profile,
    ProgramResult,
    Race,
    SpeedResult,
    Survey,
    Unmeasured,
    follow_into,
)


@dataclass(frozen=True)
class RolledBack:
    """With the fix, this function differed."""

    result: FunctionResult


@dataclass(frozen=True)
class SpoiltProgram:
    """With the fix, the program failed or trained otherwise."""

    contest: Contest


@dataclass(frozen=True)
class SpoiltStep:
    """With the fix, the compiled step failed, trained otherwise, or was slower."""

    profile: Profile
    race: Race | None = None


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
    #: The statements of the kernel that was tried.
    draft: tuple[str, ...] = ()


@dataclass(frozen=True)
class HeldBack:
    """A fix that was tried and not kept."""

    diagnostic: Diagnostic
    reason: RolledBack | SpoiltProgram | SpoiltStep | Unconfirmed | DidNotRun | KernelRefused | NoGain

    @property
    def is_rolled_back(self) -> bool:
        return isinstance(self.reason, RolledBack | SpoiltProgram | SpoiltStep)


@dataclass
class Migration:
    files: dict[Path, FileResult]
    functions: list[FunctionResult]
    held_back: dict[Key, HeldBack]
    program: ProgramResult | None = None
    dating: Dating | None = None
    #: With `--compile`: of the program's step, or of the modules where no program was given.
    speed: SpeedResult | Unmeasured | None = None
    survey: Survey | None = None

    def move_to(self, files: dict[Path, FileResult], verified: Project, final: Project) -> None:
        """To the version that has the lines for the compiler too."""
        self.files = {path: self._with_rolled_back(file) for path, file in files.items()}
        for result in self.functions:
            follow_into(result, verified, final)

    def _with_rolled_back(self, final: FileResult) -> FileResult:
        """A lever may hide the finding of a fix that was rolled back, which the user must still hear of."""
        earlier, known = self.files[final.path], {each.key for each in (*final.applied, *final.remaining)}
        lost = {key for key, each in self.held_back.items() if each.is_rolled_back} - known
        hidden = [each for each in earlier.remaining if each.key in lost]

        def moved(position: tuple[int, int]) -> tuple[int, int]:
            return nearest_line(position[0], earlier.text, final.text), position[1]

        found = [replace(each, start=moved(each.start), end=moved(each.end)) for each in hidden]
        return replace(final, remaining=[*final.remaining, *found])

    def drop_offers(self) -> None:
        """What was only there to be tried on the compiler is no finding, unless it was rolled back."""
        for path, file in self.files.items():
            findings = [
                each for each in file.remaining if each.needs is not Proof.COMPILED_STEP or each.key in self.held_back
            ]
            self.files[path] = replace(file, remaining=findings)
