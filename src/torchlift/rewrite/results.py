"""What the engine hands to the fronts: plain data, with no tree attached."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.reads import Reads
from torchlift.errors import FileError
from torchlift.rewrite.rules import FixClass, Proof, Reference, Severity

#: Names a finding in every attempt at the same files: path, rule, and offset and number in the original text.
Key = tuple[Path, str, int, int]


@dataclass(frozen=True)
class Diagnostic:
    key: Key
    message: str
    severity: Severity
    fix_class: FixClass
    #: Line and column in the original text, from 1.
    origin: tuple[int, int]
    #: Start and end in the text where it was found, which earlier fixes may have changed.
    start: tuple[int, int]
    end: tuple[int, int]
    note: str = ""
    needs: Proof = Proof.STATEMENTS
    reference: Reference | None = None
    operator: str = ""
    for_graph: bool = False
    setting: str = ""
    group: str = ""
    restores: Drift | None = None
    is_partial: bool = False

    @property
    def mends_crash(self) -> bool:
        """A repair of code that is sure to raise, and so has no behaviour to keep."""
        return self.fix_class is FixClass.REPAIR and self.severity is Severity.CRASH

    @property
    def is_operator_to_try(self) -> bool:
        """It defines an operator only so that a run can show what that gives."""
        return bool(self.operator) and self.needs is Proof.COMPILED_STEP

    @property
    def is_for_python2(self) -> bool:
        """No function is compared with and without such a fix, since the original cannot run without it."""
        return self.restores is not None and self.restores.is_of_python

    @property
    def path(self) -> Path:
        return self.key[0]

    @property
    def rule(self) -> str:
        return self.key[1]


@dataclass
class FileResult:
    path: Path
    original: str = ""
    text: str = ""
    applied: list[Diagnostic] = field(default_factory=list)
    #: The findings in `text`.
    remaining: list[Diagnostic] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)
    #: What the findings rest on.
    reads: Reads = field(default_factory=Reads, compare=False, repr=False)

    @property
    def is_changed(self) -> bool:
        return self.text != self.original
