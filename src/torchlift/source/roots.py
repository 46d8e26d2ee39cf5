"""Which project a path belongs to, and in which folder that project's backups are kept."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from torchlift.source.patterns import Patterns
from torchlift.source.toml import parse_toml

_MARKERS = (".git", "pyproject.toml", "setup.py")


def real(path: Path) -> Path:
    """As `Path.resolve`, which raises on a loop of links. Whoever opens the path gets the system's own error."""
    return Path(os.path.realpath(path))


def find_root(paths: Sequence[Path], here: Path | None = None) -> Path:
    """The one root of a run. `here` is where the user stands, by default the working folder."""
    here = here or real(Path())
    start = _common(folders_of(paths)) or here
    return project_at(start, here) or _outside_packages(start)


def folders_of(paths: Iterable[Path]) -> list[Path]:
    """Each folder itself, and each file's own. A path that leads nowhere has none."""
    existing = (real(path) for path in paths if os.path.exists(path))
    return list(dict.fromkeys(path if os.path.isdir(path) else path.parent for path in existing))


def project_at(start: Path, here: Path) -> Path | None:
    """The nearest marked folder; but a vendored project with no settings of its own is part of the one around it."""
    marked = [folder for folder in upwards(start) if is_marked(folder)]
    for index, folder in enumerate(marked):
        exclude = _configured_exclude(folder)
        if exclude is not None and all(_is_part_of(folder, inner, exclude, here) for inner in marked[:index]):
            return folder
    return marked[0] if marked else None


def _is_part_of(outer: Path, inner: Path, exclude: Sequence[str], here: Path) -> bool:
    if here.is_relative_to(outer) and not here.is_relative_to(inner):
        return True
    if os.path.exists(inner / ".git"):
        return False
    return repository_of(outer) is not None or Patterns(outer, exclude).cover(inner, is_folder=True)


def find_homes(paths: Sequence[Path]) -> list[Path]:
    """The folders whose `.torchlift/` keep what a run changes: one for each project, and none above it."""
    here, starts = real(Path()), folders_of(paths)
    if (common := _common(starts)) and (root := project_at(common, here)) and _is_certain(root):
        return [root]
    homes, unmarked = set(), []
    for start in starts:
        root = project_at(start, here)
        if root and (_is_certain(root) or root.is_relative_to(here) or root == start):
            homes.add(root)
        else:  # a `setup.py` above the working folder may have nothing to do with this code
            unmarked.append(_outside_packages(start))
    common = _common(unmarked)
    homes.update([common] if common and common.is_relative_to(here) and not _is_shared(common) else unmarked)
    return sorted(home for home in homes if homes.intersection(upwards(home)) == {home})


def upwards(start: Path) -> Iterator[Path]:
    """The folder, and those above it that could be one project."""
    yield start
    yield from takewhile(lambda folder: not _is_shared(folder), start.parents)


def repository_of(folder: Path) -> Path | None:
    return next((each for each in upwards(folder) if os.path.exists(each / ".git")), None)


def is_marked(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in _MARKERS)


def _is_certain(root: Path) -> bool:
    return repository_of(root) is not None or _configured_exclude(root) is not None


def _is_shared(folder: Path) -> bool:
    """The home folder, one above it, or one that everybody writes to, such as `/tmp`."""
    if real(Path(os.path.expanduser("~"))).is_relative_to(folder):
        return True
    everybodys = stat.S_ISVTX | stat.S_IWOTH
    return os.path.isdir(folder) and os.stat(folder).st_mode & everybodys == everybodys


def _configured_exclude(folder: Path) -> list[str] | None:
    """None where there is no `[tool.torchlift]`. A faulty one counts, so that loading it names the fault."""
    try:
        text = (folder / "pyproject.toml").read_text("utf-8-sig", "replace")
    except OSError:
        return None
    if "torchlift" not in text:
        return None
    try:
        return [*map(str, parse_toml(text)["tool"]["torchlift"].get("exclude", []))]
    except (ValueError, KeyError, TypeError, AttributeError):
        return [] if "[tool.torchlift]" in text else None


def _common(folders: Sequence[Path]) -> Path | None:
    return Path(os.path.commonpath(folders)) if folders else None


def _outside_packages(folder: Path) -> Path:
    while os.path.exists(folder / "__init__.py") and folder.parent != folder:
        folder = folder.parent
    return folder
