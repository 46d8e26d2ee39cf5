"""Everything that one command did and found."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchlift.analysis.project.files import Sources
from torchlift.errors import FileError
from torchlift.report.places import Place, place_in
from torchlift.rewrite.ignore_comments import unknown_names
from torchlift.rewrite.results import Diagnostic, FileResult, Key
from torchlift.source.cells import is_notebook

if TYPE_CHECKING:  # `check` and `fix` do not pay for loading the verifier
    from torchlift.analysis.project.dating import Dating
    from torchlift.migrate.results import HeldBack
    from torchlift.source.saving import Saved
    from torchlift.verify import Environment, FunctionResult, ProgramResult, Remark, SpeedResult, Survey, Unmeasured


@dataclass
class Outcome:
    root: Path
    files: dict[Path, FileResult] = field(default_factory=dict)
    functions: list[FunctionResult] = field(default_factory=list)
    held_back: dict[Key, HeldBack] = field(default_factory=dict)
    other_errors: list[FileError] = field(default_factory=list)
    #: False where the changes are only shown, so that the files still have their old lines.
    is_written: bool = False
    #: None where no file was to be saved.
    saved: Saved | None = None
    #: How the user's own commands went.
    remarks: list[Remark] = field(default_factory=list)
    #: The interpreter's torch and GPU, where anything was run.
    environment: Environment | None = None
    #: The original files, which tell a notebook's cells apart; and the new ones, where no fix of ours made them.
    sources: Sources | None = None
    new_sources: Sources | None = None
    #: How the user's program went, and the PyTorch that it was taken to be written for.
    program: ProgramResult | None = None
    dating: Dating | None = None
    #: With `--compile`: of the program's step, or of the modules where no program was given.
    speed: SpeedResult | Unmeasured | None = None
    survey: Survey | None = None
    #: The files that had fixes, and could not be given them.
    unsaved: list[Path] = field(default_factory=list)

    def take_saved(self, saved: Saved) -> None:
        self.saved, errors, written = saved, {each.path: each for each in saved.errors}, set(saved.paths)
        for path in [file.path for file in self.changed if file.path not in written]:
            self.leave_unchanged(path, [errors.pop(path)] if path in errors else [])
        self.other_errors += errors.values()

    def leave_unchanged(self, path: Path, errors: list[FileError]) -> None:
        file = self.files[path]
        unfixed = [replace(each, start=each.origin) for each in (*file.applied, *file.remaining)]
        self.files[path] = FileResult(path, file.original, file.original, [], unfixed, errors)
        self.functions = [each for each in self.functions if each.path != path]
        self.unsaved.append(path)

    @property
    def applied(self) -> list[Diagnostic]:
        return [each for file in self.files.values() for each in sorted(file.applied, key=lambda fix: fix.origin)]

    @property
    def remaining(self) -> list[Diagnostic]:
        """Worst first."""
        found = (each for file in self.files.values() for each in file.remaining)
        return sorted(found, key=lambda each: (each.severity, each.path, each.start))

    @property
    def errors(self) -> list[FileError]:
        own = (error for file in self.files.values() for error in (*file.errors, *self._bad_cells(file)))
        return [*self.other_errors, *own]

    def _bad_cells(self, file: FileResult) -> list[FileError]:
        if self.sources is None or not is_notebook(file.path) or (file.errors and not file.original):
            return []
        notebook = self.sources.file(file.path).notebook
        return notebook.errors if notebook else []

    @property
    def warnings(self) -> list[tuple[Place, str]]:
        """They leave the exit code alone: a comment may name a private rule that is not installed here."""
        found = []
        for file in self.files.values():
            text = file.text if self.is_written else file.original
            found += [(place_in(file.path, text, each.line), each.message) for each in unknown_names(text)]
        return found

    @property
    def checked(self) -> int:
        """How many files were analysed."""
        return sum(bool(file.original) or not file.errors for file in self.files.values())

    @property
    def changed(self) -> Iterator[FileResult]:
        return (file for file in self.files.values() if file.is_changed)

    @property
    def exit_code(self) -> int:
        if self.errors or (self.program and self.program.cannot_start):
            return 2
        is_wrong = any(each.is_wrong for each in self.functions) or bool(self.program and self.program.is_wrong)
        return int(bool(self.remaining) or is_wrong or (not self.is_written and any(self.changed)))

    def position(self, diagnostic: Diagnostic) -> tuple[int, int]:
        """Where a remaining finding is in the file as it is on disk."""
        return diagnostic.start if self.is_written else diagnostic.origin

    def place_of(self, remaining: Diagnostic) -> Place:
        place = self.new_place if self.is_written else self.old_place
        return place(remaining.path, self.position(remaining)[0])

    def old_place(self, path: Path, line: int | None) -> Place:
        """For a line of the original."""
        return place_in(path, self.sources.text(path) if self.sources and is_notebook(path) else "", line)

    def new_place(self, path: Path, line: int | None) -> Place:
        """For a line of the changed version."""
        if path in self.files:
            return place_in(path, self.files[path].text, line)
        return place_in(path, self.new_sources.text(path), line) if self.new_sources else self.old_place(path, line)

    def error_place(self, error: FileError) -> Place:
        """Of two versions that are compared, it may be the new one that does not parse."""
        if error.cell:
            return Place(error.path, error.line, error.cell)
        return (self.new_place if self.new_sources else self.old_place)(error.path, error.line)
