"""The files of one project at one moment, and how they import each other."""

from __future__ import annotations

import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from torchlift.analysis.project.locator import Locator
from torchlift.analysis.project.observations import Observations
from torchlift.analysis.project.reads import Question, Reads, Topic
from torchlift.analysis.project.requirements import Version, required_torch
from torchlift.analysis.project.setting_words import is_setting, settings_in
from torchlift.analysis.project.spellings import Renames, renames_in_text
from torchlift.analysis.syntax.tree import Module
from torchlift.errors import FileError
from torchlift.source import files
from torchlift.source.lexing import occurs
from torchlift.source.parsing import InNeitherPython, TooDeep, conversion_behind

#: In a larger package all files reach each other, and evidence is taken only from the nearest.
_NEARBY_FILES = 100
#: A name that more code than this mentions is too common to follow; what it leads to counts as unknown.
_MAX_FILES_SEARCHED = 40
_MAX_CHARACTERS_SEARCHED_IN_PACKAGE = 200_000

_STAR_IMPORT = r"import[\s\\]*\*"
_PLAIN_ALL = re.compile(r"\n__all__ = \[[\w\s,\"']*\][ \t]*(?:[\r\n]|$)")


class Sources:
    """Everything read from disk, read once and shared by all versions of the project."""

    def __init__(self, root: Path, paths: Iterable[Path], texts: Mapping[Path, str] | None = None) -> None:
        self.root = root
        #: Text that stands in for what is on disk: an unsaved buffer, or an older revision.
        self.given = dict(texts or {})
        self.paths = frozenset({*paths, *self.given})
        self.locator = Locator(root, self.paths)
        #: The version that the user says the project was written for.
        self.from_torch: Version | None = None
        #: The one that the rewritten code is to run on. None for the newest.
        self.target_torch: Version | None = None
        self.observed = Observations()
        #: Of the files that were loaded, those with syntax that only Python 2 takes.
        self.with_old_syntax: set[Path] = set()
        #: Notes what is asked, for whoever put it here.
        self.reads = Reads()
        self._files: dict[Path, files.SourceFile | FileError] = {}
        self._dependents: dict[Path, frozenset[Path]] = {}
        self._neighbourhoods: dict[Path, frozenset[Path]] = {}
        self._mentions: dict[tuple[str, frozenset[Path]], list[Path]] = {}
        self._renames: dict[Path, Renames] = {}
        self._settings: dict[Path, str] = {}
        #: For each pattern, the files that match and all those that were searched.
        self._searched: dict[str, tuple[set[Path], set[Path]]] = {}

    def take_versions(self, other: Sources) -> None:
        self.from_torch, self.target_torch = other.from_torch, other.target_torch

    def revised(self, texts: Mapping[Path, str], changed: Collection[Path]) -> Sources:
        """The same files with other stand-in texts. Only the `changed` ones are read and scanned again."""
        later = Sources(self.root, self.paths, texts)
        later.take_versions(self)
        later.required_torch = self.required_torch
        later.locator = self.locator
        imports = self.imports
        later._files, later._renames, later._settings = self._files.copy(), self._renames.copy(), self._settings.copy()
        for path in changed:
            for known in (later._files, later._renames, later._settings):
                known.pop(path, None)
        later.imports = {**imports, **{path: later._scan_imports(path) for path in changed}}
        if all(later.imports[path] == imports[path] for path in changed):
            later.importers = self.importers
            later._dependents, later._neighbourhoods = self._dependents, self._neighbourhoods
            later._clusters = self._clusters
        return later

    @cached_property
    def required_torch(self) -> Version | None:
        return required_torch(self.root)

    def file(self, path: Path) -> files.SourceFile:
        """Raises FileError."""
        if path not in self._files:
            try:
                self._files[path] = files.read(path)
            except FileError as error:
                self._files[path] = error
        found = self._files[path]
        if isinstance(found, FileError):
            raise found
        return found

    def text(self, path: Path) -> str:
        """Empty for a file that cannot be read."""
        self.reads.files.add(path)
        return self._text(path)

    def _text(self, path: Path) -> str:
        try:
            return self.given[path] if path in self.given else self.file(path).text
        except FileError:
            return ""

    def search(self, pattern: str, paths: frozenset[Path]) -> bool:
        self.reads.patterns.add(pattern)
        matching, searched = self._searched.setdefault(pattern, (set(), set()))
        if matching.isdisjoint(paths):
            for path in paths - searched:
                searched.add(path)
                if occurs(pattern, self._text(path)):
                    matching.add(path)
                    break
        return not matching.isdisjoint(paths)

    def occurs_outside(self, pattern: str, folder: Path) -> bool:
        """In any of the project's files that is not directly in this folder, linked to it by imports or not."""
        self.reads.questions.add(Question(Topic.OCCURS_OUTSIDE, folder, pattern))
        return self.search(pattern, frozenset(path for path in self.paths if path.parent != folder))

    def is_file(self, path: Path) -> bool:
        self.reads.questions.add(Question(Topic.IS_FILE, path))
        return path in self.paths

    def locate(self, importer: Path, name: str, level: int = 0) -> Path | None:
        """The file, or the folder of the namespace package, that an import means; None if it is not the project's."""
        self.reads.questions.add(Question(Topic.IMPORT, importer, name, level))
        return self.locator.locate(importer, name, level)

    def submodule(self, folder: Path, name: str) -> Path | None:
        self.reads.questions.add(Question(Topic.SUBMODULE, folder, name))
        return self.locator.module_at(folder / name)

    @cached_property
    def imports(self) -> dict[Path, set[Path]]:
        """Read without parsing, so that a large project stays cheap; it may hold too much, never too little."""
        return {path: self._scan_imports(path) for path in self.paths}

    def imports_given(self, known: Mapping[Path, set[Path]]) -> dict[Path, set[Path]]:
        """As `imports`, which from now on rests on what is already known for these files."""
        self.imports = {path: known[path] if path in known else self._scan_imports(path) for path in self.paths}
        return self.imports

    @cached_property
    def importers(self) -> dict[Path, set[Path]]:
        found: dict[Path, set[Path]] = {path: set() for path in self.paths}
        for path, imported in self.imports.items():
            for other in imported:
                found[other].add(path)
        return found

    def _scan_imports(self, path: Path) -> set[Path]:
        return self.locator.imported_by(path, self._text(path))

    def dependents(self, path: Path) -> frozenset[Path]:
        """The file, and the nearby ones that import it directly or not."""
        self.reads.questions.add(Question(Topic.DEPENDENTS, path))
        if path not in self._dependents:
            self._dependents[path] = frozenset(_closure(path, lambda other: self.importers.get(other, ())))
        return self._dependents[path]

    def sharing_names(self, path: Path) -> frozenset[Path]:
        """All the other files that import this one, directly or through a chain of `import *`."""
        self.reads.questions.add(Question(Topic.SHARING_NAMES, path))

        def importers(other: Path) -> Iterable[Path]:
            return self.importers.get(other, ()) if other == path or re.search(_STAR_IMPORT, self.text(other)) else ()

        return frozenset(_closure(path, importers, math.inf) - {path})

    def may_export(self, path: Path, name: str) -> bool:
        """Told without parsing: one `import *` can lead to every file of a package."""
        text = self.text(path)
        if listed := text.count("__all__") == 1 and _PLAIN_ALL.search(text):
            return name in listed[0]
        return name in text or re.search(_STAR_IMPORT, text) is not None

    def is_in_large_package(self, path: Path) -> bool:
        self.reads.questions.add(Question(Topic.LARGE_PACKAGE, path))
        return len(self._clusters.get(path, ())) > _NEARBY_FILES

    def imported(self, path: Path) -> frozenset[Path]:
        """The file, and the nearby ones that it imports directly or not."""
        self.reads.questions.add(Question(Topic.IMPORTED, path))
        return frozenset(_closure(path, lambda other: self.imports.get(other, ())))

    def neighbourhood(self, path: Path) -> frozenset[Path]:
        """The files that can run in one program with this one, near enough to set things up for it."""
        self.reads.questions.add(Question(Topic.NEIGHBOURHOOD, path))
        if path not in self._neighbourhoods:
            users = self.dependents(path)
            imported = self.imported(path)
            beside = {other for user in users for other in self.imports.get(user, ())}
            self._neighbourhoods[path] = frozenset(
                users | imported | (beside if len(beside) <= _NEARBY_FILES else set())
            )
        return self._neighbourhoods[path]

    def imported_renames(self, path: Path) -> Renames:
        """The aliases and subclasses that this file could get from the files that it imports."""
        imported = self.imported(path)
        self.reads.renames |= imported
        found: Renames = defaultdict(list)
        for other in imported - {path}:
            if other not in self._renames:
                self._renames[other] = renames_in_text(self._text(other))
            for old, new in self._renames[other].items():
                found[old] += new
        return dict(found)

    def mentioning(self, word: str, paths: frozenset[Path]) -> list[Path]:
        """Judged on the original texts: no fix brings a project's name into a file that lacked it."""
        self.reads.words.add(word)
        if (word, paths) not in self._mentions:
            text = self._settings_in if is_setting(word) else self._text
            self._mentions[word, paths] = sorted(path for path in paths if word in text(path))
        return self._mentions[word, paths]

    def _settings_in(self, path: Path) -> str:
        if (found := self._settings.get(path)) is None:
            found = self._settings[path] = settings_in(self._text(path))
        return found

    def cluster(self, path: Path) -> frozenset[Path]:
        """The files linked to this one by imports in either direction."""
        self.reads.questions.add(Question(Topic.CLUSTER, path))
        return self._clusters.get(path, frozenset({path}))

    @cached_property
    def _clusters(self) -> dict[Path, frozenset[Path]]:
        found: dict[Path, frozenset[Path]] = {}
        for path in self.paths:
            if path not in found:
                members = frozenset(_closure(path, lambda other: self.imports[other] | self.importers[other], math.inf))
                found.update(dict.fromkeys(members, members))
        return found


class Project:
    """The sources with some files replaced by rewritten text. Files are parsed when first asked for."""

    def __init__(self, sources: Sources, rewritten: Mapping[Path, str] | None = None) -> None:
        self.sources = sources
        self.rewritten = dict(rewritten or {})
        self._modules: dict[Path, Module | FileError] = {}

    def text(self, path: Path) -> str:
        return self.rewritten[path] if path in self.rewritten else self.sources.text(path)

    def load(self, path: Path) -> Module:
        """Raises FileError."""
        self.sources.reads.files.add(path)
        if path not in self._modules:
            try:
                if path not in self.rewritten and path not in self.sources.given:
                    self.sources.file(path)
                self._modules[path] = Module(path, self.text(path))
            except FileError as error:
                self._modules[path] = error
            except TooDeep as error:
                self._modules[path] = FileError(path, error.msg, error.lineno)
            except InNeitherPython as error:
                self._modules[path] = FileError(path, f"not valid Python 2 or 3: {error.msg}", error.lineno)
            except SyntaxError as error:
                version = ".".join(map(str, sys.version_info[:2]))
                self._modules[path] = FileError(path, f"not valid Python {version}: {error.msg}", error.lineno)
        found = self._modules[path]
        if isinstance(found, FileError):
            raise found
        if (conversion := conversion_behind(found.tree)) and conversion.proves_python2:
            self.sources.with_old_syntax.add(path)
        return found

    def unload(self, paths: Iterable[Path]) -> None:
        """These files are parsed anew when next asked for."""
        for path in paths:
            self._modules.pop(path, None)

    def module(self, path: Path | None) -> Module | None:
        try:
            return self.load(path) if path is not None and path in self.sources.paths else None
        except FileError:
            return None

    def search(self, words: Iterable[str], own: Module, paths: frozenset[Path]) -> tuple[list[Module], bool]:
        """The module and those of the files that mention a word, and whether that is all of them."""
        sources = self.sources
        if len(paths) > 3 * _NEARBY_FILES:
            return [own], False
        others = paths - {own.path}
        found = sorted({path for word in words for path in sources.mentioning(word, others)})
        if len(found) > _MAX_FILES_SEARCHED:
            return [own], False
        if found and sources.is_in_large_package(own.path):
            if sum(len(sources.text(path)) for path in found) > _MAX_CHARACTERS_SEARCHED_IN_PACKAGE:
                return [own], False
        return [own, *filter(None, map(self.module, found))], True

    def with_modules(self, modules: Iterable[Module]) -> Project:
        updates = {module.path: module for module in modules}
        later = Project(self.sources, {**self.rewritten, **{path: module.text for path, module in updates.items()}})
        later._modules = {**self._modules, **updates}
        return later


def _closure(start: Path, neighbours: Callable[[Path], Iterable[Path]], limit: float = _NEARBY_FILES) -> set[Path]:
    """Step by step, as far as the limit allows. The first step is always taken."""
    seen, latest = {start}, {start}
    while latest:
        fresh = {other for path in latest for other in neighbours(path)} - seen
        if len(seen) > 1 and len(seen) + len(fresh) > limit:
            break
        seen |= fresh
        latest = fresh if len(seen) <= limit else set()
    return seen
