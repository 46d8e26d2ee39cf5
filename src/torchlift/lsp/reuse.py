"""Carries over, from one edit to the next, the trees of the files that did not change."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from torchlift.analysis.project.files import Project, Sources
from torchlift.analysis.syntax.tree import Module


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
