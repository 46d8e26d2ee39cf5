"""Verifies one function of a buffer. Nothing else in the server runs the user's code."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.project.files import Project, Sources
from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.errors import FileError, UsageError
from torchlift.lsp.documents import Document
from torchlift.lsp.projects import Snapshot
from torchlift.report.one_verdict import verdict_sentence
from torchlift.report.text import counted
from torchlift.report.words.migration import remark_texts
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.groups import Groups
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic, FileResult
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.source import files, git
from torchlift.verify import Compiled, FunctionResult, Options, Progress, Verdict, Verifier, is_changed, unit_at

#: The fixes that `migrate` would try on made-up inputs.
_TRIED = Policy(frozenset({FixClass.SAFE, FixClass.UNSAFE}), best_proof=Proof.FUNCTION)


@dataclass(frozen=True)
class Report:
    result: FunctionResult
    message: str
    #: None where there was only one version, so that agreement proves nothing.
    verdict: str | None

    @property
    def is_good(self) -> bool:
        is_verified = self.result.verdict in (Verdict.EQUAL, Verdict.REPAIRED)
        return is_verified and self.result.compilation.status is not Compiled.WRONG


@dataclass(frozen=True)
class _Pair:
    old: Project
    new: Project
    description: str

    @property
    def is_one_version(self) -> bool:
        return self.old is self.new


class Verification:
    """`run` blocks, and any other thread may `cancel` it. It shares no tree with the thread that checks."""

    def __init__(self, document: Document, opened_text: str, snapshot: Snapshot, line: int, options: Options) -> None:
        self.path = document.path
        self.opened_text = opened_text
        self.rules = snapshot.rules
        self.line = line
        self.options = options
        shared = snapshot.project.sources
        self.sources = Sources(shared.root, shared.paths, shared.given)
        self.sources.take_versions(shared)
        self.current = Project(self.sources)
        self._verifier: Verifier | None = None
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._verifier is not None:
            self._verifier.cancel()

    def run(self, progress: Progress) -> Report | None:
        """None if it was cancelled. Raises UsageError and FileError."""
        name = unit_at(self.current.load(self.path), self.line)
        pair = self._since_earlier(name) or self._with_fixes(name) or self._as_it_is(name)
        # A verifier that was cancelled ends its work as Ctrl-C would.
        with contextlib.suppress(KeyboardInterrupt), Verifier(self.sources.root, self.options) as self._verifier:
            report = None if self._is_cancelled else self._compare(self._verifier, pair, name, progress)
            return None if self._is_cancelled else report
        return None

    def _since_earlier(self, name: str) -> _Pair | None:
        committed = git.run_git(self.path.parent, "cat-file", "blob", f"HEAD:./{self.path.name}")
        try:
            text = self.opened_text if committed is None else files.decode(self.path, committed).text
            old = Project(self.sources, {self.path: text})
            against = "the file as it was opened" if committed is None else "the last commit"
            return self._pair(old, self.current, name, f"against {against}")
        except FileError:
            return None

    def _with_fixes(self, name: str) -> _Pair | None:
        module = self.current.load(self.path)

        def rewrite_function(policy: Policy) -> dict[Path, FileResult]:
            def accept(finding: Diagnostic) -> bool:
                return policy(finding) and unit_at(module, finding.origin[0]) == name

            return rewrite(self.current, [self.path], self.rules, accept)

        result = Groups(self.current, self.rules).keep_whole(rewrite_function, _TRIED)[self.path]
        fixed = Project(self.sources, {self.path: result.text})
        return self._pair(self.current, fixed, name, f"with {counted(len(result.applied), 'fix')} tried on a copy")

    def _as_it_is(self, name: str) -> _Pair:
        if name == TOP_LEVEL:
            raise UsageError("the cursor is in no function, and the top-level code has no change or fix to verify")
        return _Pair(self.current, self.current, "with no change or fix to compare")

    def _pair(self, old: Project, new: Project, name: str, description: str) -> _Pair | None:
        return _Pair(old, new, description) if is_changed(old.load(self.path), new.load(self.path), name) else None

    def _compare(self, verifier: Verifier, pair: _Pair, name: str, progress: Progress) -> Report:
        progress("Starting PyTorch", 0, 1)
        [result] = verifier.verify(pair.old, pair.new, [self.path], only=name, progress=progress)
        has_own_lines = pair.new is self.current
        sentence = verdict_sentence(
            result, pair.description, is_one_version=pair.is_one_version, has_own_lines=has_own_lines
        )
        message = "; ".join([sentence, *remark_texts(verifier.remarks)])
        return Report(result, message, None if pair.is_one_version else result.verdict.value)
