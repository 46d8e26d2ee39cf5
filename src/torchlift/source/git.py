"""The little that torchlift asks of git."""

from __future__ import annotations

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

#: A git hook gets these for its own repository, and they would mislead a question about a submodule.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_SUBMODULE_MODE = "160000"
_INDEX_ENTRY = re.compile(r"(\d{6}) [0-9a-f]+ \d\t(.*)", re.DOTALL)
_UNOPENED = re.compile(r"could not open directory '(.*)/': ")


@dataclass
class Listed:
    """Names from the folder that git was asked about."""

    files: list[str] = field(default_factory=list)
    #: Those that git did not enter: submodules, other repositories, and folders that it could not open.
    folders: list[str] = field(default_factory=list)


def run_git(folder: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """Git's output, or None where git is missing or fails."""
    done = _run(folder, arguments, given)
    return done.stdout if done else None


def _run(
    folder: Path, arguments: Sequence[str], given: bytes = b"", variables: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes] | None:
    # The monitor is a program that the repository's own settings name, and `check` runs nothing of the project's.
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=", "-C", str(folder)]
    try:
        done = subprocess.run([*command, *arguments], capture_output=True, input=given, env=variables, check=False)
    except OSError:
        return None
    return done if done.returncode == 0 else None


def list_files(folder: Path, skipped_folders: Iterable[str]) -> Listed | None:
    """All that is tracked, and what else is not ignored. None where git is missing, or knows no repository there."""
    skipped = [f"--exclude={name}/" for name in skipped_folders]
    variables = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES} | {"LC_ALL": "C"}
    done = _run(folder, ["ls-files", "-z", "--stage", "--others", "--exclude-standard", *skipped], variables=variables)
    if done is None:
        return None
    listed = Listed(folders=_UNOPENED.findall(os.fsdecode(done.stderr)))
    for entry in filter(None, os.fsdecode(done.stdout).split("\0")):
        tracked = _INDEX_ENTRY.fullmatch(entry)
        name = tracked[2] if tracked else entry
        if name.endswith("/") or (tracked and tracked[1] == _SUBMODULE_MODE):
            listed.folders.append(name.removesuffix("/"))
        else:
            listed.files.append(name)
    return listed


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
