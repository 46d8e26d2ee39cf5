"""Carries over, from one edit to the next, what was read and parsed of the files that did not change."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from torchlift.analysis.project import Project, Sources
from torchlift.analysis.tree import Module


class RevisedSources(Sources):
    """The same files as `earlier`, of which only the `changed` ones are read and scanned again."""

    def __init__(self, earlier: Sources, texts: Mapping[Path, str], changed: Collection[Path]) -> None:
        super().__init__(earlier.root, earlier.paths, texts)
        self.from_torch, self.required_torch = earlier.from_torch, earlier.required_torch
        self._found, self._folders, self._stems = earlier._found, earlier._folders, earlier._stems
        imports = earlier.imports
        self._files, self._renames = earlier._files.copy(), earlier._renames.copy()
        for path in changed:
            self._files.pop(path, None)
            self._renames.pop(path, None)
        self.imports = {**imports, **{path: self._scan_imports(path) for path in changed}}
        if all(self.imports[path] == imports[path] for path in changed):
            self.importers = earlier.importers
            self._dependents, self._neighbourhoods = earlier._dependents, earlier._neighbourhoods


class ReusingProject(Project):
    """Takes a tree from `parsed` while its text is the same, and adds those that it parses itself."""

    def __init__(self, sources: Sources, parsed: dict[Path, Module]) -> None:
        super().__init__(sources)
        self._parsed = parsed

    def load(self, path: Path) -> Module:
        known = self._parsed.get(path)
        if known is None or not known.text or known.text != self.text(path):
            known = self._parsed[path] = super().load(path)
        return known

    def with_modules(self, modules: Iterable[Module]) -> Project:
        unchanged = [module for path, module in self._parsed.items() if module.text == self.text(path)]
        return super().with_modules([*unchanged, *modules])
