"""Finds the source files under the given paths, and says why if there are none."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source.listing import Listing, behind_link, is_foreign, is_source, walk_unignored
from torchlift.source.patterns import Patterns
from torchlift.source.roots import is_marked, real


@dataclass
class Discovery:
    root: Path
    #: The files to work on.
    targets: list[Path] = field(default_factory=list)
    #: The targets and the rest of their project, read for evidence only.
    context: list[Path] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)
    #: The folders that gave no file to work on.
    fruitless: list[Path] = field(default_factory=list)
    #: Those that git should have listed, and did not.
    unanswered: list[Path] = field(default_factory=list)


def discover(
    paths: Sequence[Path], root: Path, exclude: Sequence[Patterns] = (), projects: Sequence[Path] = ()
) -> Discovery:
    """A file named directly is always taken; of a folder, what git does not ignore and `exclude` does not name.

    `projects` are those that the paths lie in. They give evidence even where the root is no project itself.
    """
    found, listing = Discovery(root), Listing(root)
    targets: set[Path] = set()
    for path in paths:
        try:
            is_folder = stat.S_ISDIR(os.stat(path).st_mode)
        except OSError as error:
            found.errors.append(FileError(path, why_unreachable(error)))
            continue
        files = _in_folder(listing, real(path), exclude, found.errors) if is_folder else [real(path)]
        targets.update(files)
        if not files:
            found.fruitless.append(real(path))
    found.targets = sorted(targets)
    whole = not exclude and root in map(real, paths)
    others = [] if whole else list(listing.sources(root, [], packages_only=not is_marked(root)))
    if not is_marked(root):
        others += [path for project in projects if root in project.parents for path in listing.sources(project, [])]
    found.context = sorted({*targets, *filter(None, (behind_link(each, root) for each in others))})
    found.unanswered = listing.unanswered
    return found


def why_unreachable(error: OSError) -> str:
    if error.errno == errno.ELOOP:
        return "its symbolic links form a loop"
    return "no such file or folder" if isinstance(error, FileNotFoundError) else f"cannot be read: {error.strerror}"


def _in_folder(listing: Listing, folder: Path, exclude: Sequence[Patterns], errors: list[FileError]) -> list[Path]:
    files = []
    unlisted: list[FileError] = []
    for path in listing.sources(folder, unlisted):
        file = behind_link(path, listing.root)
        if file and not any(patterns.cover(each) for patterns in exclude for each in {path, file}):
            files.append(file)
    errors += [each for each in unlisted if not any(p.cover(each.path, is_folder=True) for p in exclude)]
    return files


def why_fruitless(folder: Path, root: Path, exclude: Sequence[Patterns]) -> str:
    """Why `discover` took no file from this folder, with an example."""
    for path in Listing(root).sources(folder, []):
        name = path.relative_to(folder).as_posix()
        if patterns := next((each for each in exclude if each.cover(path) or each.cover(real(path))), None):
            return f"`exclude` in {patterns.base / 'pyproject.toml'} names its Python files, such as {name}"
        return f"{name} is a link that leads to no file of this project; name the file itself"
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_foreign(Path(parent, name)))
        for path in filter(is_source, (Path(parent, name) for name in sorted(names))):
            name = path.relative_to(folder).as_posix()
            return f"git ignores its Python files, such as {name}; name them, or track them with `git add --force`"
    return "it holds no Python file or notebook, outside of environments, caches and linked folders"


def walk(start: Path, root: Path, *, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Files of any kind, less those that a `.gitignore` names. Links are followed only to files inside the root."""
    paths = walk_unignored(start, root, [], lambda name: name.endswith(suffixes))
    return filter(None, (behind_link(path, root) for path in paths))
