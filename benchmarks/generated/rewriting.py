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
from torchlift.rewrite.results import Key
from torchlift.rewrite.rules import FixClass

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
class Subsets:
    #: The rules that had a finding, with or without a fix.
    rules: frozenset[str]
    #: Each text that `migrate` could end with, by leaving out any of the fixes.
    texts: frozenset[str]


def subsets_of_fixes(text: str) -> Subsets:
    """Leaving one fix out can bring another to light, so the subsets are found by trying them."""
    rules: set[str] = set()
    texts: set[str] = set()
    pending: list[frozenset[Key]] = [frozenset()]
    for denied in pending:
        project = Project(Sources(_PATH.parent, [], {_PATH: text}))
        result = rewrite(project, [_PATH], _RULES, Policy(_CLASSES, denied=denied))[_PATH]
        rules.update(each.rule for each in (*result.applied, *result.remaining))
        texts.add(result.text)
        if result.applied[1:]:
            pending += {denied | {each.key} for each in result.applied} - {*pending}
    return Subsets(frozenset(rules), frozenset(texts))
