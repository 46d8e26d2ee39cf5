"""What a command works on: the paths given, or one file's text on standard input."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlift.analysis.project.files import Sources
from torchlift.cli.streams import note
from torchlift.config import Config, excludes_of, load_config
from torchlift.errors import FileError, UsageError
from torchlift.report.places import shown_path
from torchlift.source import files
from torchlift.source.discovery import Discovery, why_fruitless
from torchlift.source.roots import find_homes, project_at, real
from torchlift.source.writing import homes_with_history
from torchlift.workspace import Workspace, open_workspace, projects_of

_STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class Piped:
    path: Path
    data: bytes


class _WithPiped(Sources):
    """The project on disk, with the piped bytes in one file's place."""

    def __init__(self, on_disk: Sources, piped: Piped) -> None:
        self.piped_path = piped.path
        self.piped: files.SourceFile | FileError
        try:
            self.piped = files.decode(piped.path, piped.data)
        except FileError as error:
            self.piped = error
        texts = {} if isinstance(self.piped, FileError) else {piped.path: self.piped.text}
        super().__init__(on_disk.root, {*on_disk.paths, piped.path}, texts)
        self.take_versions(on_disk)

    def file(self, path: Path) -> files.SourceFile:
        if path != self.piped_path:
            return super().file(path)
        if isinstance(self.piped, FileError):
            raise self.piped
        return self.piped


def open_paths(
    paths: Sequence[Path],
    select: Sequence[str],
    ignore: Sequence[str],
    from_torch: str | None,
    target_torch: str | None,
    *,
    may_write: bool = True,
) -> Workspace:
    """Also finishes a save that was cut short, and says what of the paths is passed over."""
    workspace = open_workspace(paths, select, ignore, from_torch, target_torch)
    folders = find_homes(workspace.paths)
    if homes := homes_with_history(folders, workspace.targets):  # a project without any does without the import
        from torchlift.cli.recovery import settle_interrupted

        settle_interrupted(folders, homes, workspace.errors, may_write=may_write)
    for text in _passed_over(workspace):
        note(text)
    return workspace


def open_inputs(
    paths: Sequence[Path],
    select: Sequence[str],
    ignore: Sequence[str],
    from_torch: str | None,
    target_torch: str | None,
    stdin_filename: Path | None,
    force_exclude: bool,
    *,
    may_write: bool = True,
) -> tuple[Workspace, Piped | None]:
    """For `check` and `fix`."""
    piped = _read_piped(paths, stdin_filename)
    if piped is None:
        workspace = open_paths(paths, select, ignore, from_torch, target_torch, may_write=may_write)
    else:
        # The file need not exist, but its project gives the configuration and the evidence.
        nearest = next(each for each in (piped.path, *piped.path.parents) if os.path.exists(each))
        around = open_workspace([nearest], select, ignore, from_torch, target_torch)
        workspace = replace(around, targets=[piped.path], sources=_WithPiped(around.sources, piped), errors=[])
    if force_exclude:
        _force_exclude(workspace)
    return workspace, piped


def _force_exclude(workspace: Workspace) -> None:
    """The working folder's project has a say too: a vendored one may bring settings of its own."""
    here, named = real(Path()), workspace.targets
    exclude = excludes_of(filter(None, [workspace.root, *projects_of(workspace.paths, here), project_at(here, here)]))
    workspace.targets = [path for path in named if not any(patterns.cover(path) for patterns in exclude)]
    if named and not workspace.targets:
        note("nothing is checked: `exclude` names every file that was given, and --force-exclude applies it")


def _passed_over(workspace: Workspace) -> Iterator[str]:
    root, projects = workspace.root, projects_of(workspace.paths, real(Path()))
    found = workspace.found or Discovery(root)
    for folder in found.unanswered:
        yield (
            f"git is missing or refuses {folder} (`git status` there says why), "
            "so even tracked files are passed over where a .gitignore matches them"
        )
    for folder in found.fruitless:
        why = why_fruitless(folder, root, excludes_of([root, *projects]))
        yield f"nothing is checked in {folder if folder == real(Path()) else shown_path(folder)}: {why}"
    for project in projects:
        if project != root and replace(load_config(project), exclude=()) != Config():
            settings = shown_path(project / "pyproject.toml")
            yield f"of {settings}, only `exclude` applies, since other paths lie outside that project"


def _read_piped(paths: Sequence[Path], name: Path | None) -> Piped | None:
    if _STANDARD_INPUT not in paths and name is None:
        return None
    if other := next((path for path in paths if path != _STANDARD_INPUT), None):
        raise UsageError(f"standard input cannot be read together with {other}; give `-` alone")
    return Piped(real(name or _STANDARD_INPUT), sys.stdin.buffer.read())
