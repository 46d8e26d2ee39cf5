"""Finds how this system can keep the user's files from a process, and which files those are."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

_CONFINE = Path(__file__).with_name("confine.py")
#: How many entries of the project are searched for links that lead out of it.
_MAX_SEARCHED = 500_000
_MAX_PROTECTED = 200
_NOT_FILES = (Path("/dev"), Path("/proc"), Path("/sys"))


class Method(Enum):
    #: Writes succeed, and go to a layer that is thrown away.
    OVERLAY = "overlay"
    READ_ONLY = "read-only"
    LANDLOCK = "landlock"
    NONE = "none"


#: Best first. A worker gets no overlay, in which the original's writes would be there for the new version to find.
FOR_COMMANDS = (Method.OVERLAY, Method.READ_ONLY, Method.LANDLOCK)
FOR_WORKERS = (Method.READ_ONLY, Method.LANDLOCK)


@dataclass(frozen=True)
class Protection:
    method: Method
    protected: Sequence[Path]
    scratch: Path
    #: What stays writable beside `scratch`, even inside a protected folder.
    writable: Sequence[Path] = ()
    #: Why no method works, where none does.
    refusal: str = ""

    def around(self, command: Sequence[str], *, supervises: bool = False) -> list[str]:
        """The command line that runs `command` protected. A supervised one ends when standard input closes."""
        if os.name != "posix":
            return list(command)
        folder = Path(tempfile.mkdtemp(prefix="protection-", dir=self.scratch))
        settings = {
            "method": self.method.value,
            "protected": [str(each) for each in self.protected],
            "writable": [str(each) for each in (self.scratch, *self.writable)],
            "layers": str(folder),
            "supervises": supervises,
        }
        (folder / "settings.json").write_text(json.dumps(settings))
        return [sys.executable, "-I", "-S", str(_CONFINE), str(folder / "settings.json"), *command]


def best_protection(
    methods: Sequence[Method], protected: Sequence[Path], scratch: Path, writable: Sequence[Path] = ()
) -> Protection:
    """Tries each method on these very paths, since file systems differ in what they allow."""
    refusals = []
    for method in methods if sys.platform == "linux" else ():
        protection = Protection(method, protected, scratch, writable)
        attempt = subprocess.run(protection.around([]), cwd=scratch, capture_output=True, text=True)
        if attempt.returncode == 0:
            return protection
        refusals.append(attempt.stderr.strip().rpartition("\n")[2])
    return Protection(Method.NONE, protected, scratch, writable, "; ".join(refusals) or "that needs Linux")


def paths_to_protect(roots: Collection[Path]) -> list[Path]:
    """The roots, and what their links lead to: a data set is often linked in from another disk."""
    found = {root.resolve() for root in roots}
    pending, searched = deque(found), 0
    while pending and searched < _MAX_SEARCHED:
        with contextlib.suppress(OSError):
            entries = list(os.scandir(pending.popleft()))
            searched += len(entries)
            pending += [Path(each) for each in entries if each.is_dir(follow_symlinks=False) and each.name != ".git"]
            for target in (Path(os.path.realpath(each)) for each in entries if each.is_symlink()):
                if _holds_data(target) and found.isdisjoint([target, *target.parents]):
                    found.add(target)
                    pending.append(target)
    return _outermost(_gathered(found))


def _holds_data(path: Path) -> bool:
    is_system = path == path.parent or any(path.is_relative_to(each) for each in _NOT_FILES)
    return not is_system and (os.path.isfile(path) or os.path.isdir(path))


def _gathered(paths: set[Path]) -> set[Path]:
    """Each path costs a mount, so the folders that hold the most of them stand in until few are left."""
    while len(paths) > _MAX_PROTECTED:
        counts = Counter(path.parent for path in paths if path.parent != path.parent.parent)
        if not counts:
            break
        most = max(counts.values())
        paths = {path.parent if 2 * counts[path.parent] > most else path for path in paths}
    return paths


def _outermost(paths: set[Path]) -> list[Path]:
    return sorted(path for path in paths if paths.isdisjoint(path.parents))
