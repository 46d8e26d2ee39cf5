"""The little that torchlift asks of git."""

from __future__ import annotations

import subprocess
from pathlib import Path


def run_git(folder: Path, *arguments: str) -> bytes | None:
    """Git's output, or None where git is missing or fails."""
    try:
        command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *arguments]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None


def can_restore(path: Path, data: bytes) -> bool:
    """Whether `git restore` would bring back exactly these bytes."""
    return run_git(path.parent, "cat-file", "--filters", f":./{path.name}") == data


def top_level(folder: Path) -> Path | None:
    output = run_git(folder, "rev-parse", "--show-toplevel")
    return Path(output.decode(errors="surrogateescape").rstrip("\n")).resolve() if output else None
