"""Runs the code with and without one fix, and says what that showed."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.tree import Module
from torchlift.report.places import place_in
from torchlift.report.text import Line, counted
from torchlift.review.offers import Offer
from torchlift.rewrite.engine import rewrite
from torchlift.rewrite.policy import Policy
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.source.lines import split_lines
from torchlift.verify.recording import Recording, record, wants_recording
from torchlift.verify.session import Session
from torchlift.verify.units import unit_at
from torchlift.verify.verdicts import Compilation, Compiled, FunctionResult, Verdict
from torchlift.verify.verifier import Progress, Verifier
from torchlift.workspace import Workspace

_VERDICT_STYLES = {Verdict.DIFFERS: "bold red", Verdict.NOT_RUN: "bold yellow"}


class Trials:
    def __init__(self, workspace: Workspace, session: Session) -> None:
        self.workspace, self.session = workspace, session
        self._recording: Recording | None = None

    def run(self, old: Project, offer: Offer, progress: Progress) -> list[Line]:
        """Raises UsageError."""
        fix, lines = offer.fix, list[Line]()
        if self._recording is None:
            self._recording = Recording()  # a command that fails is reported once, and not run again
            self._recording = self._record(old)
            lines += map(Line, self._recording.remarks)
        new, calls = old.with_modules(Module(*each) for each in offer.texts.items()), self._recording.calls
        repairs: dict[Path, dict[int, str]] = {}
        for repair in (each for each in offer.fixes if each.fix_class is FixClass.REPAIR):
            meaning = repair.reference.value if repair.reference else ""
            repairs.setdefault(repair.path, {}).update(
                dict.fromkeys(range(repair.start[0], repair.end[0] + 1), meaning)
            )
        verifier = Verifier(self.session, Inference(old), new, repairs, progress)
        units = [unit for unit in verifier.units(offer.texts) if unit.old and unit.new]
        results = verifier.compare(units, calls)
        verifier.compile()
        # Not told that it is a repair, the verifier finds an input on which the result changes.
        examples = Verifier(self.session, Inference(old), new, {}, progress).compare(units, calls) if repairs else []
        for index, result in enumerate(results):
            lines += _verdict(result, fix.needs if fix.fix_class is FixClass.UNSAFE else Proof.STATEMENTS)
            lines += map(_example, examples[index : index + 1])
            if result.compilation_before is None:
                lines.append(Line(f"  not compiled: {result.compilation.reason}"))
            else:
                lines += _compiled("without the fix", result.compilation_before, old)
                lines += _compiled("with the fix", result.compilation, new)
        return lines or [Line("The fix changes no statement that could be run.", "yellow")]

    def _record(self, project: Project) -> Recording:
        if not wants_recording(self.session):
            return Recording()
        # Only the safe fixes carry a command past what raises today, and an old PyTorch does without them.
        policy = Policy(frozenset(() if self.session.options.old_python else [FixClass.SAFE]))
        sources, wanted = self.workspace.sources, set[tuple[Path, str]]()
        texts = dict(project.rewritten)
        for path, file in rewrite(project, self.workspace.targets, self.workspace.rules, policy).items():
            wanted |= {(path, unit_at(project.load(path), each.origin[0])) for each in file.applied + file.remaining}
            texts |= {path: file.text} if file.is_changed else {}
        saved = {path: sources.file(path).encode(text) for path, text in texts.items()}
        return record(self.session, Project(sources, texts), saved, wanted)


def _verdict(result: FunctionResult, needs: Proof) -> Iterator[Line]:
    device = "GPU" if result.device == "cuda" else "CPU"
    runs = f", in {counted(result.runs, 'run')} on the {device}" * bool(result.runs)
    runs *= result.verdict is not Verdict.NOT_RUN
    yield Line(f"{result.name}: {result.verdict.value}{runs}", _VERDICT_STYLES.get(result.verdict, "bold green"))
    is_unchecked = result.verdict is Verdict.REPAIRED and result.largest_error is None
    is_guessed = needs is Proof.REAL_INPUTS and not any(each.on_real_inputs for each in result.confirmations)
    facts = [
        "only the changed statements ran, lifted out" * (result.scope == "fragments"),
        result.reason,
        f"on {result.input}" * bool(result.input),
        result.advice,
        "it runs, but there was nothing to compare it with" * is_unchecked,
        "the inputs were made up, so they say nothing about what the fix assumes" * (is_guessed and bool(result.runs)),
        *(f"compared with {each}" for each in result.references),
        *result.notes,
    ]
    yield from (Line(f"  {fact}") for fact in facts if fact)


def _example(result: FunctionResult) -> Line:
    if result.verdict is Verdict.DIFFERS:
        return Line(f"  for example, on {result.input}: {result.reason}", "bold")
    return Line("  no input that was tried shows what the repair changes")


def _compiled(when: str, compilation: Compilation, project: Project) -> Iterator[Line]:
    reason = f" ({compilation.reason})" * bool(compilation.reason and not compilation.breaks)
    is_wrong = compilation.status is Compiled.WRONG
    yield Line(f"  compiled {when}: {compilation.status.value}{reason}", "red" if is_wrong else "")
    for (path, line), cause in {(each.path, each.line): each.cause for each in compilation.breaks}.items():
        text = project.text(path)
        yield Line(f"    {place_in(path, text, line)}: {cause}")
        # The line is counted in a version that is not on disk.
        yield from (Line(f"      {code.strip()}", "dim") for code in split_lines(text)[line - 1 : line])
