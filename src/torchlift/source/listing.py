"""Lists the Python files and notebooks in a folder: as git knows them, or else by walking it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source import git
from torchlift.source.cells import NOTEBOOK_SUFFIX
from torchlift.source.patterns import Patterns, gitignore_in, is_ignored
from torchlift.source.roots import real, repository_of

SUFFIXES = (".py", ".pyw", NOTEBOOK_SUFFIX)
_SKIPPED_FOLDERS = frozenset(
    ".git .hg .svn .torchlift .tox .nox .eggs .mypy_cache .pytest_cache .ruff_cache .ipynb_checkpoints "
    "__pycache__ node_modules site-packages".split()
)
_SHEBANG = re.compile(rb"#![^\r\n]*\b(?:(?:python|pypy)[\d.]*|uv +run)(?:\s|$)")
_SHEBANG_BYTES = 256


def has_source_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def is_python_script(start: bytes) -> bool:
    return _SHEBANG.match(start) is not None


def is_source(path: Path) -> bool:
    """By its suffix; or, where it has none, by its first line."""
    if path.suffix or not os.path.isfile(path):
        return has_source_suffix(path.name)
    try:
        with open(path, "rb") as file:
            return is_python_script(file.read(_SHEBANG_BYTES))
    except OSError:
        return False


def is_foreign(folder: Path) -> bool:
    """Whether it belongs to a tool or an environment, and not to the project."""
    return folder.name in _SKIPPED_FOLDERS or any(os.path.exists(folder / m) for m in ("pyvenv.cfg", "conda-meta"))


class Listing:
    """Of one root. Git is asked once for each repository in it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._is_in_git = repository_of(root) is not None
        self._answers: dict[Path, git.Listed | None] = {}

    @property
    def unanswered(self) -> list[Path]:
        """The folders that are in a repository with tracked files, and that git did not list."""
        failed = (folder for folder, listed in self._answers.items() if listed is None)
        return [each for each in failed if (top := repository_of(each)) and _has_index(top)]

    def _ask(self, top: Path) -> git.Listed | None:
        if top not in self._answers:
            self._answers[top] = git.list_files(top, _SKIPPED_FOLDERS)
        return self._answers[top]

    def sources(self, start: Path, errors: list[FileError], *, packages_only: bool = False) -> Iterator[Path]:
        """Links to folders are not followed. A link to a file is given as it is."""
        inner = (folder for folder in (start, *start.parents) if self.root in folder.parents)
        top = next((folder for folder in inner if os.path.exists(folder / ".git")), self.root)
        listed = self._ask(top) if self._is_in_git or top != self.root else None
        # Git lists nothing of a project that lies in an ignored folder of another.
        if listed and (listed.files or listed.folders or os.path.exists(top / ".git")):
            return self._from_git(start, top, listed, errors)
        return self._walked(start, errors, packages_only)

    def _from_git(self, start: Path, top: Path, listed: git.Listed, errors: list[FileError]) -> Iterator[Path]:
        @cache
        def is_entered(folder: Path) -> bool:
            return folder == start or (
                is_entered(folder.parent) and not is_foreign(folder) and not os.path.islink(folder)
            )

        prefix = "" if start == top else f"{start.relative_to(top).as_posix()}/"
        for name in listed.files:
            if name.startswith(prefix) and _may_be_source(name):
                path = top / name
                if _is_there(path) and is_entered(path.parent) and is_source(path):
                    yield path
        for folder in (top / name for name in listed.folders if name.startswith(prefix)):
            if os.path.isdir(folder) and is_entered(folder):
                is_repository = os.path.exists(folder / ".git")
                yield from self.sources(folder, errors) if is_repository else self._walked(folder, errors, False)

    def _walked(self, start: Path, errors: list[FileError], packages_only: bool) -> Iterator[Path]:
        repositories = []

        def enters(folder: Path) -> bool:
            if packages_only and not os.path.exists(folder / "__init__.py"):
                return False
            if os.path.exists(folder / ".git") and self._ask(folder):
                repositories.append(folder)
                return False
            return True

        yield from filter(is_source, walk_unignored(start, self.root, errors, _may_be_source, enters))
        for folder in repositories:
            yield from self.sources(folder, errors)


def walk_unignored(
    start: Path,
    root: Path,
    errors: list[FileError],
    wanted: Callable[[str], bool],
    enters: Callable[[Path], bool] = lambda _: True,
) -> Iterator[Path]:
    """The files whose names are wanted, less what a `.gitignore` names and what is in a foreign folder."""
    above = (folder for folder in reversed(start.parents) if folder.is_relative_to(root))
    pending: list[tuple[Path, list[Patterns]]] = [(start, [each for folder in above for each in gitignore_in(folder)])]
    while pending:
        folder, gitignores = pending.pop()
        gitignores = gitignores + gitignore_in(folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            errors.append(FileError(folder, f"cannot be listed: {error.strerror}"))
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                path = folder / entry.name
                if not is_foreign(path) and not is_ignored(path, gitignores, is_folder=True) and enters(path):
                    pending.append((path, gitignores))
            elif wanted(entry.name) and not is_ignored(folder / entry.name, gitignores):
                yield folder / entry.name


def behind_link(path: Path, root: Path) -> Path | None:
    """The path itself; or for a link, its file, if that is inside the root."""
    if not os.path.islink(path):
        return path
    target = real(path)
    return target if target.is_relative_to(root) and os.path.isfile(target) else None


def _has_index(top: Path) -> bool:
    """In a submodule or a linked work tree, `.git` is a file that leads to it."""
    return os.path.isfile(top / ".git" / "index") or os.path.isfile(top / ".git")


def _may_be_source(name: str) -> bool:
    """Judged on the text alone, since a data set has millions of names."""
    return has_source_suffix(name) or "." not in name.rpartition("/")[2][1:]


def _is_there(path: Path) -> bool:
    """Git also lists a tracked file that was deleted. One that cannot be reached counts, and reading it says why."""
    try:
        os.lstat(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True
