"""The projects of the open documents, kept in step with the buffers and the disk."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from torchlift.analysis.project.files import Project, Sources
from torchlift.analysis.syntax.tree import Module
from torchlift.config import Config
from torchlift.lsp.reuse import ReusingProject
from torchlift.rewrite.groups import Groups
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.rules import Rule
from torchlift.source.listing import is_source
from torchlift.source.roots import find_root, is_marked
from torchlift.workspace import Workspace, open_workspace

Buffers = Mapping[Path, str]
_Stamp = tuple[int, int, int] | None
_CONFIGURATION = "pyproject.toml"
_INSTALLED = frozenset({"site-packages", "dist-packages"})


@dataclass(frozen=True)
class Snapshot:
    """A project at one moment. It is the same object for as long as nothing in it changes."""

    project: Project
    rules: Sequence[Rule]
    targets: Set[Path]

    def is_checked(self, path: Path) -> bool:
        return _is_checked(path, self.targets)

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.project, self.rules)


class Projects:
    """For one thread only: the trees that it shares are filled in as they are asked about."""

    def __init__(self) -> None:
        self._by_scope: dict[Path, _LiveProject] = {}
        self._scopes: dict[Path, Path] = {}

    def rescan(self) -> None:
        """Files may have come, gone or changed anywhere."""
        self._scopes.clear()
        for live in self._by_scope.values():
            live.is_scanned = False

    def snapshot(self, path: Path, buffers: Buffers, folders: Sequence[Path]) -> Snapshot | None:
        """None for a file that is not to be checked. Raises UsageError for a wrong configuration."""
        own = {each: text for each, text in buffers.items() if _INSTALLED.isdisjoint(each.parts)}
        if own.keys() != self._scopes.keys():
            self._scopes = {each: _scope_of(each, folders) for each in own}
            self._by_scope = {
                scope: self._by_scope.get(scope) or _LiveProject(scope) for scope in self._scopes.values()
            }
        return self._by_scope[self._scopes[path]].snapshot(path, own) if path in own else None


def _scope_of(path: Path, folders: Sequence[Path]) -> Path:
    """The folder to search for the rest of the project; or the file itself, where it belongs to none."""
    nearest = next(folder for folder in path.parents if os.path.isdir(folder))
    root = find_root([nearest], max((each for each in folders if path.is_relative_to(each)), default=nearest))
    if is_marked(root):
        return root
    # A download has no `.git`, but the folder that was opened in the editor says as much.
    opened = [each for each in folders if root.is_relative_to(each) and not Path.home().is_relative_to(each)]
    return max(opened, default=path)


class _LiveProject:
    def __init__(self, scope: Path) -> None:
        self.scope = scope
        self.is_scanned = False
        self._workspace: Workspace | None = None
        self._targets: set[Path] = set()
        self._stamps: dict[Path, _Stamp] = {}
        #: Since the latest snapshot.
        self._changed_on_disk: set[Path] = set()
        self._parsed: dict[Path, Module] = {}
        self._latest: Snapshot | None = None

    def snapshot(self, path: Path, buffers: Buffers) -> Snapshot | None:
        if self._workspace is None or not self.is_scanned or self._has_moved_near(path):
            self._workspace = self._scan()
        saved = self._workspace.sources
        if not _is_checked(path, self._targets):
            return None
        texts = {each: text for each, text in buffers.items() if each.is_relative_to(saved.root)}
        earlier = self._latest.project.sources if self._latest else None
        if earlier is None or earlier.paths != saved.paths.union(texts):
            sources = Sources(saved.root, saved.paths, texts)
            sources.take_versions(saved)
            self._parsed = {each: module for each, module in self._parsed.items() if each in sources.paths}
        else:
            edited = {each for each in {*texts, *earlier.given} if texts.get(each) != earlier.given.get(each)}
            if not edited and not self._changed_on_disk:
                return self._latest
            sources = earlier.revised(texts, edited | (self._changed_on_disk & earlier.paths))
        self._latest = Snapshot(ReusingProject(sources, self._parsed), self._workspace.rules, self._targets)
        self._changed_on_disk = set()
        return self._latest

    def _has_moved_near(self, path: Path) -> bool:
        """Not every editor reports changes on disk, so the files that matter most are looked at each time."""
        if self._latest is None:
            return True
        sources = self._latest.project.sources
        stamps = _stamps([sources.root / _CONFIGURATION, *sources.neighbourhood(path)])
        return any(self._stamps.get(each, stamp) != stamp for each, stamp in stamps.items())

    def _scan(self) -> Workspace:
        self.is_scanned = False  # until the configuration has proved usable
        workspace = open_workspace([self.scope], here=self.scope) if os.path.exists(self.scope) else _alone(self.scope)
        stamps = _stamps([workspace.root / _CONFIGURATION, *workspace.sources.paths])
        self._changed_on_disk |= {path for path, stamp in stamps.items() if self._stamps.get(path) != stamp}
        if self._workspace is not None and self._latest is not None:
            before = self._workspace.config, self._latest.project.sources.required_torch, self._targets
            if before != (workspace.config, workspace.sources.required_torch, set(workspace.targets)):
                self._latest = None
        self._targets, self._stamps, self.is_scanned = set(workspace.targets), stamps, True
        return workspace


def _is_checked(path: Path, targets: Set[Path]) -> bool:
    """A buffer that the search for Python files could not have found is checked too."""
    return path in targets or not is_source(path) or not os.path.exists(path)


def _alone(path: Path) -> Workspace:
    """For a buffer that is neither saved nor in a project."""
    return Workspace(path.parent, Config(), select_rules(), [path], Sources(path.parent, []))


def _stamps(paths: Iterable[Path]) -> dict[Path, _Stamp]:
    found: dict[Path, _Stamp] = {}
    for path in paths:
        try:
            status = os.stat(path)
            found[path] = status.st_mtime_ns, status.st_size, status.st_ino
        except OSError:
            found[path] = None
    return found
