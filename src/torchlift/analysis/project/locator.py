"""Which of the project's files an import statement means."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from functools import cached_property
from pathlib import Path

_LIBRARIES = frozenset({"torch", "numpy", "torchvision"})
# It starts with a fixed word, which makes the search many times faster.
_IMPORT = re.compile(r"import\b[ \t]*(\([^)]*|(?:[^\r\n\\#;]|\\\r?\n)*)")
_WORD = re.compile(r"\w+")
_FROM = re.compile(r"from(?<!\wfrom)[ \t]+(\.*)([\w.]*)[\s\\]*$")


class Locator:
    """It goes by the files' names alone, so one serves every version of their texts."""

    def __init__(self, root: Path, paths: frozenset[Path]) -> None:
        self.root = root
        self.paths = paths
        self._found: dict[tuple[Path, str, int], Path | None] = {}

    def imported_by(self, path: Path, text: str) -> set[Path]:
        """The files that this one may import. Read without parsing, so it may say too much, never too little."""
        wanted: set[tuple[str, int]] = set()
        for statement in _IMPORT.finditer(text):
            start = statement.start()
            source = _FROM.search(text, max(start - 200, 0), start)
            dots, package = source.groups() if source else ("", "")
            if not dots and self._stems.keys().isdisjoint(_WORD.findall(f"{package} {statement[1]}")):
                continue
            prefix = f"{package}." if package else ""
            wanted.update((prefix + member, len(dots)) for member in re.findall(r"[\w.]+", statement[1]))
            wanted.add((package, len(dots)))
        for name, level in list(wanted):
            while name := name.rpartition(".")[0]:
                wanted.add((name, level))
        named = ((name, level) for name, level in wanted if not name or name.rpartition(".")[2] in self._stems)
        found = (self.locate(path, name, level) for name, level in named)
        return {other for other in found if other in self.paths and other is not None and other != path}

    def locate(self, importer: Path, name: str, level: int = 0) -> Path | None:
        """The file, or the folder of the namespace package, that an import means; None if it is not the project's."""
        key = importer.parent, name, level
        if key not in self._found:
            self._found[key] = self._locate(importer, name, level)
        return self._found[key]

    def _search_path(self, importer: Path) -> list[Path]:
        """Where a script or package at this place would find its imports, nearest first."""
        folders = [folder for folder in importer.parents if folder.is_relative_to(self.root)]
        folders.sort(key=lambda folder: folder / "__init__.py" in self.paths)
        return [*folders, self.root / "src", *([self.root.parent] if self.root / "__init__.py" in self.paths else [])]

    def module_at(self, stem: Path) -> Path | None:
        candidates = (stem / "__init__.py", stem.parent / f"{stem.name}.py")
        return next((path for path in candidates if path in self.paths), stem if stem in self._folders else None)

    def _locate(self, importer: Path, name: str, level: int) -> Path | None:
        parts = name.split(".") if name else []
        if level:
            return self.module_at(importer.parents[min(level, len(importer.parents)) - 1].joinpath(*parts))
        if not parts or parts[0] in _LIBRARIES or parts[0] not in self._stems:
            return None
        bases = self._search_path(importer)
        if parts[0] in sys.stdlib_module_names:
            bases = [base for base in bases if base / "__init__.py" not in self.paths]
        found = [path for base in bases if (path := self.module_at(base.joinpath(*parts)))]
        if found or parts[0] in sys.stdlib_module_names:
            return next((path for path in found if path in self.paths), found[0] if found else None)
        # Scripts extend `sys.path` at run time, so a name that fits one file alone means that file.
        loose = [base for base in self._stems[parts[0]] if base / "__init__.py" not in self.paths]
        found = [path for base in loose if (path := self.module_at(base.joinpath(*parts))) in self.paths and path]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _folders(self) -> set[Path]:
        nearest = {path.parent for path in self.paths}
        return {folder for start in nearest for folder in (start, *start.parents) if folder.is_relative_to(self.root)}

    @cached_property
    def _stems(self) -> dict[str, set[Path]]:
        found = defaultdict(set)
        for path in (*self.paths, *self._folders):
            found[path.stem].add(path.parent)
        return dict(found)
