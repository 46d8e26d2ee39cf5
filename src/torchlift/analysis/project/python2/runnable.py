"""A version of the project that today's Python can read."""

from __future__ import annotations

from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.tree import Module
from torchlift.source.parsing import conversion_behind


class WithNewSyntax(Project):
    """Converts Python 2's syntax, and nothing else, in each file as it is loaded."""

    def __init__(self, written: Project) -> None:
        super().__init__(written.sources, written.rewritten)
        self._written = written
        self._converted: dict[Path, Module] = {}

    def load(self, path: Path) -> Module:
        module = self._written.load(path)
        conversion = conversion_behind(module.tree)
        if conversion is None:
            return module
        if path not in self._converted:
            self._converted[path] = Module(path, conversion.after)
        return self._converted[path]

    def text(self, path: Path) -> str:
        module = self._converted.get(path)
        return module.text if module else self._written.text(path)
