"""Finds the project root and the source files under the given paths."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source.cells import NOTEBOOK_SUFFIX

SUFFIXES = (".py", NOTEBOOK_SUFFIX)
_ROOT_MARKERS = (".git", "pyproject.toml", "setup.py", ".torchlift/backups")
_SKIPPED_FOLDERS = frozenset(
    ".git .hg .svn .torchlift .tox .nox .eggs .mypy_cache .pytest_cache .ruff_cache .ipynb_checkpoints "
    "__pycache__ node_modules site-packages".split()
)

#: Says whether a path is ignored, or None where it has no opinion.
_Matcher = Callable[[Path, bool], "bool | None"]


@dataclass
class Discovery:
    root: Path
    #: The files to work on.
    targets: list[Path] = field(default_factory=list)
    #: The targets and the rest of their project, read for evidence only.
    context: list[Path] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)


def find_root(paths: Sequence[Path]) -> Path:
    folders = [path if path.is_dir() else path.parent for path in map(Path.resolve, paths) if path.exists()]
    start = Path(os.path.commonpath(folders)) if folders else Path.cwd()
    for folder in (start, *start.parents):
        # A home folder kept in git is not one project.
        if is_marked(folder) and (folder == start or folder != Path.home()):
            return folder
    while (start / "__init__.py").exists() and start.parent != start:
        start = start.parent
    return start


def discover(paths: Sequence[Path], root: Path, exclude: Sequence[str] = ()) -> Discovery:
    """A file named directly is always taken; folders honour `.gitignore` and `exclude`."""
    found = Discovery(root)
    targets: dict[Path, None] = {}
    for path in paths:
        if path.is_dir():
            targets.update(dict.fromkeys(walk(path.resolve(), root, exclude, found.errors)))
        elif path.exists():
            targets[path.resolve()] = None
        else:
            found.errors.append(FileError(path, "no such file or folder"))
    found.targets = sorted(targets)
    whole = not exclude and any(path.resolve() == root for path in paths)
    others = () if whole else walk(root, root, packages_only=not is_marked(root))
    found.context = sorted({*targets, *others})
    return found


def walk(
    start: Path,
    root: Path,
    exclude: Sequence[str] = (),
    errors: list[FileError] | None = None,
    *,
    suffixes: str | tuple[str, ...] = SUFFIXES,
    packages_only: bool = False,
) -> Iterator[Path]:
    """Links to folders are not followed, and links to files only inside the root."""
    pending = [(start, _inherited_matchers(start, root, exclude))]
    while pending:
        folder, matchers = pending.pop()
        matchers = matchers + _gitignore(folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if errors is not None:
                errors.append(FileError(folder, f"cannot be listed: {error.strerror}"))
            continue
        for entry in entries:
            path = folder / entry.name
            if entry.is_dir(follow_symlinks=False):
                wanted = not packages_only or os.path.exists(path / "__init__.py")
                if wanted and not is_foreign(path) and not _is_ignored(path, True, matchers):
                    pending.append((path, matchers))
            elif entry.name.endswith(suffixes) and not _is_ignored(path, False, matchers):
                if real := _behind_link(path, root) if entry.is_symlink() else path:
                    yield real


def is_excluded(path: Path, root: Path, exclude: Sequence[str]) -> bool:
    """Whether the patterns name this file, or a folder above it."""
    if not exclude:
        return False
    matchers = [_matcher(root, exclude)]
    folders = (folder for folder in path.parents if folder != root)
    return _is_ignored(path, False, matchers) or any(_is_ignored(folder, True, matchers) for folder in folders)


def is_marked(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in _ROOT_MARKERS)


def is_foreign(folder: Path) -> bool:
    """Whether it belongs to a tool or an environment, and not to the project."""
    return folder.name in _SKIPPED_FOLDERS or any(os.path.exists(folder / m) for m in ("pyvenv.cfg", "conda-meta"))


def _behind_link(link: Path, root: Path) -> Path | None:
    real = Path(os.path.realpath(link))
    return real if real.is_relative_to(root) and os.path.isfile(real) else None


def _inherited_matchers(start: Path, root: Path, exclude: Sequence[str]) -> list[_Matcher]:
    matchers = [_matcher(root, exclude)] if exclude else []
    for folder in reversed(start.parents):
        if folder.is_relative_to(root):
            matchers += _gitignore(folder)
    return matchers


def _is_ignored(path: Path, is_folder: bool, matchers: list[_Matcher]) -> bool:
    opinions = (matcher(path, is_folder) for matcher in reversed(matchers))
    return next((opinion for opinion in opinions if opinion is not None), False)


def _gitignore(folder: Path) -> list[_Matcher]:
    try:
        return [_matcher(folder, (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines())]
    except OSError:
        return []


def _matcher(base: Path, lines: Sequence[str]) -> _Matcher:
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except ValueError:  # git skips a malformed pattern, and keeps the rest
        spec = GitIgnoreSpec.from_lines(line for line in lines if _is_pattern(line))

    def match(path: Path, is_folder: bool) -> bool | None:
        if not path.is_relative_to(base):
            return None
        name = path.relative_to(base).as_posix()
        return spec.check_file(f"{name}/" if is_folder else name).include

    return match


def _is_pattern(line: str) -> bool:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
