"""Patterns as in `.gitignore`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path


class Patterns:
    """They count from one folder."""

    def __init__(self, base: Path, lines: Sequence[str]) -> None:
        self.base = base
        self._folders: dict[Path, bool] = {}
        self._spec = None
        if lines:  # most runs have none, and do without the import
            from pathspec import GitIgnoreSpec

            try:
                self._spec = GitIgnoreSpec.from_lines(lines)
            except ValueError:  # git skips a malformed pattern, and keeps the rest
                self._spec = GitIgnoreSpec.from_lines(filter(_is_pattern, lines))

    def opinion(self, path: Path, *, is_folder: bool = False) -> bool | None:
        """True for a path that a pattern names, False for one that a `!` takes back, and None for any other."""
        if self._spec is None or path == self.base or not path.is_relative_to(self.base):
            return None
        name = path.relative_to(self.base).as_posix()
        return self._spec.check_file(f"{name}/" if is_folder else name).include

    def cover(self, path: Path, *, is_folder: bool = False) -> bool:
        """Whether they name this path, or a folder above it."""
        if self._spec is None:
            return False
        if path.parent not in self._folders:
            self._folders[path.parent] = self.base in path.parents and self.cover(path.parent, is_folder=True)
        return self._folders[path.parent] or bool(self.opinion(path, is_folder=is_folder))


def gitignore_in(folder: Path) -> list[Patterns]:
    try:
        return [Patterns(folder, (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines())]
    except OSError:
        return []


def is_ignored(path: Path, gitignores: Sequence[Patterns], *, is_folder: bool = False) -> bool:
    """The last of them that has an opinion decides."""
    opinions = (each.opinion(path, is_folder=is_folder) for each in reversed(gitignores))
    return next((opinion for opinion in opinions if opinion is not None), False)


def _is_pattern(line: str) -> bool:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
