"""Verifies one function of a buffer. Nothing else in the server runs the user's code."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project, Sources
from torchlift.analysis.project.observations import TOP_LEVEL
from torchlift.errors import FileError, UsageError
from torchlift.lsp.documents import Document
from torchlift.lsp.projects import Snapshot
from torchlift.report.text import counted
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.results import Diagnostic
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.source import files, git
from torchlift.verify.recording import record
from torchlift.verify.session import Options, Session
from torchlift.verify.units import Unit, changed_units, unit_at, whole_unit
from torchlift.verify.verdicts import Compiled, FunctionResult, Verdict
from torchlift.verify.verifier import Progress, Verifier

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
    unit: Unit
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
        self.sources.from_torch = shared.from_torch
        self.current = Project(self.sources)
        self._session: Session | None = None
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._session is not None:
            self._session.stop()

    def run(self, progress: Progress) -> Report | None:
        """None if it was cancelled. Raises UsageError and FileError."""
        name = unit_at(self.current.load(self.path), self.line)
        pair = self._since_earlier(name) or self._with_fixes(name) or self._as_it_is(name)
        # A session that was stopped ends its work as Ctrl-C would.
        with contextlib.suppress(KeyboardInterrupt), Session(self.sources.root, self.options) as self._session:
            report = None if self._is_cancelled else self._compare(self._session, pair, progress)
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

        def accept(finding: Diagnostic) -> bool:
            return _TRIED(finding) and unit_at(module, finding.origin[0]) == name

        result = rewrite(self.current, [self.path], self.rules, accept)[self.path]
        fixed = Project(self.sources, {self.path: result.text})
        return self._pair(self.current, fixed, name, f"with {counted(len(result.applied), 'fix')} tried on a copy")

    def _as_it_is(self, name: str) -> _Pair:
        if name == TOP_LEVEL:
            raise UsageError("the cursor is in no function, and the top-level code has no change or fix to verify")
        unit = whole_unit(self.current.load(self.path), self.current.load(self.path), name)
        return _Pair(self.current, self.current, unit, "with no change or fix to compare")

    def _pair(self, old: Project, new: Project, name: str, description: str) -> _Pair | None:
        units = changed_units(old.load(self.path), new.load(self.path))
        return next((_Pair(old, new, e, description) for e in units if e.name == name and e.old and e.new), None)

    def _compare(self, session: Session, pair: _Pair, progress: Progress) -> Report:
        progress("Starting PyTorch", 0, 1)
        session.start()
        recording = record(session, pair.new, dict(self._unsaved(pair.new)), [(self.path, pair.unit.name)])
        self.sources.observed.variables = recording.variables
        verifier = Verifier(session, Inference(pair.old), pair.new, {}, progress)
        [result] = verifier.compare([pair.unit], recording.calls)
        verifier.compile()
        message = _message(result, pair, recording.remarks, has_own_lines=pair.new is self.current)
        return Report(result, message, None if pair.is_one_version else result.verdict.value)

    def _unsaved(self, project: Project) -> Iterator[tuple[Path, bytes]]:
        for path in self.sources.given:
            with contextlib.suppress(FileError):
                yield path, self.sources.file(path).encode(project.text(path))


def _message(result: FunctionResult, pair: _Pair, remarks: list[str], has_own_lines: bool) -> str:
    """The outcome comes first, since a notification may show only its first line."""
    verdict = result.verdict
    outcome = "runs" if verdict is Verdict.EQUAL and pair.is_one_version else verdict.value
    qualifiers = [
        f" on the {'GPU' if result.device == 'cuda' else 'CPU'}" * bool(result.device),
        ", only as lifted-out statements" * (result.scope == "fragments"),
        ", with nothing to compare against" * (verdict is Verdict.REPAIRED and result.largest_error is None),
    ]
    if verdict is not Verdict.NOT_RUN:
        outcome += "".join(qualifiers)
    parts = [
        f"{result.name}: {outcome}, {pair.description}",
        result.reason + f" (on {result.input})" * bool(result.input),
        _compilation(result, has_own_lines) * (verdict is not Verdict.NOT_RUN),
        *result.notes,
        result.advice,
        *remarks,
    ]
    return "; ".join(filter(None, parts))


def _compilation(result: FunctionResult, has_own_lines: bool) -> str:
    """`has_own_lines` is False where the compiled text is not the one in the editor."""
    compilation = result.compilation
    if compilation.status is Compiled.NOT_RUN:
        return "not compiled" + f": {compilation.reason}" * bool(compilation.reason)
    detail = compilation.reason
    if compilation.breaks:
        first = compilation.breaks[0]
        is_placed = has_own_lines or first.path != result.path
        detail = f"{first.path.name}:{first.line}: " * is_placed + first.cause
    return f"compiled with {compilation.backend}: {compilation.status.value}" + f" ({detail})" * bool(detail)
