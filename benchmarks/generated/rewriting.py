"""The versions of programs that torchlift writes."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.project.files import Project, Sources
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.registry import select_rules
from torchlift.rewrite.results import FileResult, Key
from torchlift.rewrite.rules import FixClass, Proof

_PATH = Path("/generated/program.py").resolve()
_RULES = select_rules()
_CLASSES = frozenset({FixClass.SAFE, FixClass.UNSAFE})


def after_command(arguments: Sequence[str], texts: Sequence[str], tree: Path | None = None) -> list[str]:
    """The texts as `torchlift ARGUMENTS` leaves them. `tree` is another checkout of torchlift, to run instead."""
    environment = dict(os.environ)
    if tree is not None:
        environment["PYTHONPATH"] = os.pathsep.join(str(tree.resolve() / each) for each in ("src", "codemods"))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"program_{number}.py") for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        command = [sys.executable, "-m", "torchlift", *arguments, "--jobs", "1", "."]
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode not in (0, 1) or "Traceback" in done.stderr:
            raise RuntimeError(f"torchlift {arguments[0]} failed:\n{done.stdout}{done.stderr}")
        return [path.read_text() for path in paths]


@dataclass(frozen=True)
class Versions:
    #: The rules that had a finding, with or without a fix.
    rules: frozenset[str]
    #: With every safe and unsafe fix, as `fix --unsafe` writes it.
    unsafe: str
    #: Each text that `migrate` could end with, by leaving out any of the fixes that it tries.
    kept: frozenset[str]


def versions_of(text: str) -> Versions:
    """Leaving one fix out can bring another to light, so the subsets are found by trying them."""
    whole = _rewritten(text, Policy(_CLASSES))
    kept: set[str] = set()
    pending: list[frozenset[Key]] = [frozenset()]
    for denied in pending:
        result = whole
        # With no run to record, `migrate` does not try the fixes that need real inputs.
        if denied or any(each.needs > Proof.FUNCTION for each in whole.applied):
            result = _rewritten(text, Policy(_CLASSES, Proof.FUNCTION, denied=denied))
        kept.add(result.text)
        if result.applied[1:]:
            pending += {denied | {each.key} for each in result.applied} - {*pending}
    return Versions(frozenset(each.rule for each in (*whole.applied, *whole.remaining)), whole.text, frozenset(kept))


def _rewritten(text: str, policy: Policy) -> FileResult:
    result = rewrite(Project(Sources(_PATH.parent, [], {_PATH: text})), [_PATH], _RULES, policy)[_PATH]
    if result.errors:
        raise RuntimeError(f"{result.errors[0]}, in:\n{text}")
    return result
