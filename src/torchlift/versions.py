"""Lays two versions of a project over one root: two files, two folders, or a git revision and the working tree."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.analysis.project.files import Project, Sources
from torchlift.config import excludes_of
from torchlift.errors import FileError, UsageError
from torchlift.source import files, git
from torchlift.source.discovery import Discovery, discover, why_unreachable
from torchlift.source.listing import has_source_suffix, is_python_script
from torchlift.source.renames import find_renames
from torchlift.source.roots import find_root, real


@dataclass
class Versions:
    old: Project
    new: Project
    #: The files that differ and that parse in both.
    paths: list[Path] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)


def between_paths(old: Path, new: Path) -> Versions:
    for path in (old, new):
        try:
            os.stat(path)
        except OSError as error:
            raise UsageError(f"{path}: {why_unreachable(error)}") from None
    if old.is_dir() != new.is_dir():
        raise UsageError("OLD and NEW must both be files, or both be folders")
    old, new = old.resolve(), new.resolve()
    before, after = _discover([old]), _discover([new])
    sources = Sources(before.root, before.context)
    if old.is_dir():
        places = {new / path.relative_to(old): path for path in before.targets}
    else:  # an old file in another folder brings the old files that it imports
        beside = sources.neighbourhood(old) if old.parent != new.parent else ()
        places = {new.parent / path.relative_to(old.parent): path for path in beside if path.is_relative_to(old.parent)}
        places[new] = old
    texts = {}
    for place, path in places.items():
        try:
            texts[place] = Project(sources).load(path).text
        except FileError as error:
            after.errors.append(error)
            after.targets = [each for each in after.targets if each != place]
    compared = sorted({*after.targets, *(texts if old.is_dir() else ())})
    return _versions(after, {**dict.fromkeys(compared, ""), **texts}, compared, [*before.errors, *after.errors])


def since_revision(revision: str, paths: Sequence[Path]) -> Versions:
    found = _discover(paths or [Path()])
    top = git.top_level(found.root)
    if top is None:
        raise UsageError(f"--base needs a git repository, and {found.root} is in none")
    commit = git.run_git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if commit is None:
        raise UsageError(f"git knows no revision {revision!r}")
    name = commit.decode().strip()
    listings = [
        ["diff", "--name-only", "--no-renames", "-z", name],
        ["ls-files", "--others", "--exclude-standard", "-z"],
    ]
    changed = {os.fsdecode(each) for listing in listings for each in (git.run_git(top, *listing) or b"").split(b"\0")}
    texts = {}
    known = set(found.context)
    for relative in sorted(each for each in changed if each and (top / each).is_relative_to(found.root)):
        path = top / relative
        is_source = path in known or has_source_suffix(relative)
        if not is_source and (path.suffix or os.path.lexists(path)):
            continue
        try:
            data = git.run_git(top, "cat-file", "blob", f"{name}:{relative}") or b""
            if is_source or is_python_script(data):
                texts[path] = files.decode(path, data).text if data else ""
        except FileError as error:
            found.errors.append(error)
    asked = [real(path) for path in paths or [Path()]]
    removed = [path for path in texts if not path.exists() and any(path.is_relative_to(each) for each in asked)]
    return _versions(found, texts, sorted({*found.targets, *removed} & texts.keys()), found.errors)


def _discover(paths: Sequence[Path]) -> Discovery:
    root = find_root(paths)
    return discover(paths, root, excludes_of([root]))


def _versions(found: Discovery, old_texts: dict[Path, str], compared: list[Path], errors: list[FileError]) -> Versions:
    gone = {path: "" for path in compared if not path.exists()}
    new = Project(Sources(found.root, found.context, gone))
    added = [path for path in compared if path not in gone and not old_texts[path]]
    renames = find_renames({path: old_texts[path] for path in gone}, _readable(new, added))
    # The old text also stays where it was, for the old files that import it.
    moved = {path: old_texts[former] for path, former in renames.items()}
    old = Project(Sources(found.root, found.context, old_texts | moved))
    versions = Versions(old, new, errors=errors)
    for path in (each for each in compared if each not in renames.values()):
        try:
            new.load(path)
            if old.text(path) != new.text(path):
                old.load(path)
                versions.paths.append(path)
                if path not in gone and (notebook := new.sources.file(path).notebook):
                    errors += notebook.errors
        except FileError as error:
            is_old = new.module(path) is not None
            errors.append(FileError(path, f"its old version is {error.cause}", error.line) if is_old else error)
    return versions


def _readable(project: Project, paths: list[Path]) -> dict[Path, str]:
    texts = {}
    for path in paths:
        with contextlib.suppress(FileError):  # reported when it is compared
            texts[path] = project.text(path)
    return texts
