"""The little that torchlift asks of git."""

from __future__ import annotations

import os
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path


def run_git(folder: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """Git's output, or None where git is missing or fails."""
    try:
        command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *arguments]
        done = subprocess.run(command, capture_output=True, input=given, check=False)
    except OSError:
        return None
    return done.stdout if done.returncode == 0 else None


def restored_contents(paths: Iterable[Path]) -> dict[Path, bytes]:
    """What `git restore` would write into each file. A file that git cannot answer for is left out."""
    by_repository = defaultdict(list)
    for path in paths:
        if top := next((folder for folder in path.parents if os.path.exists(folder / ".git")), None):
            by_repository[top].append(path)
    return {path: data for top, own in by_repository.items() for path, data in _restored_in(top, own).items()}


def _restored_in(top: Path, paths: list[Path]) -> dict[Path, bytes]:
    wanted = {os.fsencode(path.relative_to(top).as_posix()): path for path in paths}
    requests = {}
    for entry in (run_git(top, "ls-files", "--stage", "-z") or b"").split(b"\0"):
        details, _, name = entry.partition(b"\t")
        if name in wanted and name.splitlines() == [name.strip()]:  # a request is one line, split at white space
            _, blob, stage = details.split()
            if stage == b"0":
                requests[wanted[name]] = b"%s %s\n" % (blob, name)
    if not requests:
        return {}
    # The size that git states is that before its filters, so a marker parts the answers.
    marker = os.urandom(16).hex()
    output = run_git(top, "cat-file", f"--batch={marker}", "--filters", given=b"".join(requests.values()))
    answers = [answer.removesuffix(b"\n") for answer in (output or b"").split(f"{marker}\n".encode())[1:]]
    return dict(zip(requests, answers, strict=True)) if len(answers) == len(requests) else {}


def top_level(folder: Path) -> Path | None:
    output = run_git(folder, "rev-parse", "--show-toplevel")
    return Path(output.decode(errors="surrogateescape").rstrip("\n")).resolve() if output else None
