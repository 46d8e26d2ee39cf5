"""What `check` and `fix` work on: the paths given, or one file's text on standard input."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlift.analysis.project.files import Sources
from torchlift.errors import FileError, UsageError
from torchlift.source import files
from torchlift.source.discovery import is_excluded
from torchlift.workspace import Workspace, open_workspace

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


def open_inputs(
    paths: Sequence[Path],
    select: Sequence[str],
    ignore: Sequence[str],
    from_torch: str | None,
    target_torch: str | None,
    stdin_filename: Path | None,
    force_exclude: bool,
) -> tuple[Workspace, Piped | None]:
    piped = _read_piped(paths, stdin_filename)
    if piped is None:
        workspace = open_workspace(paths, select, ignore, from_torch, target_torch)
    else:
        # The file need not exist, but its project gives the configuration and the evidence.
        nearest = next(each for each in (piped.path, *piped.path.parents) if each.exists())
        around = open_workspace([nearest], select, ignore, from_torch, target_torch)
        workspace = replace(around, targets=[piped.path], sources=_WithPiped(around.sources, piped), errors=[])
    if force_exclude:
        patterns = workspace.config.exclude
        workspace.targets = [path for path in workspace.targets if not is_excluded(path, workspace.root, patterns)]
    return workspace, piped


def _read_piped(paths: Sequence[Path], name: Path | None) -> Piped | None:
    if _STANDARD_INPUT not in paths and name is None:
        return None
    if other := next((path for path in paths if path != _STANDARD_INPUT), None):
        raise UsageError(f"standard input cannot be read together with {other}; give `-` alone")
    return Piped((name or _STANDARD_INPUT).resolve(), sys.stdin.buffer.read())
