"""Runs the code with and without one offer, and says what that showed."""

from __future__ import annotations

from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.tree import Module
from torchlift.migrate.briefing import record_for_findings, repairs_among
from torchlift.report.one_verdict import compiled_lines, repair_example, verdict_lines
from torchlift.report.text import Line
from torchlift.report.words.migration import remark_texts
from torchlift.review.offers import Offer
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.verify import Progress, Verifier
from torchlift.workspace import Workspace


def record_if_due(verifier: Verifier, workspace: Workspace, progress: Progress) -> list[Line]:
    """Raises UsageError, once: a command that fails is not run again."""
    if not verifier.wants_recording:
        return []
    progress("Recording", 0, 1)
    record_for_findings(verifier, workspace)
    return [Line(each) for each in remark_texts(verifier.remarks)]


def verify_offer(verifier: Verifier, old: Project, offer: Offer, progress: Progress) -> list[Line]:
    """Raises UsageError."""
    new = old.with_modules(Module(*each) for each in offer.texts.items())
    repairs = repairs_among(offer.fixes)
    comparison = verifier.between(old, new, repairs, progress)
    units = comparison.changed(offer.texts, in_both=True)
    results = comparison.compare(units, gives_examples=True)
    comparison.compile(results)
    # Not told that it is a repair, the verifier finds an input on which the result changes.
    examples = verifier.between(old, new, progress=progress).compare(units) if repairs else []
    needs_real_inputs = any(fix.fix_class is FixClass.UNSAFE and fix.needs is Proof.REAL_INPUTS for fix in offer.fixes)
    lines: list[Line] = []
    for index, result in enumerate(results):
        lines += verdict_lines(result, needs_real_inputs=needs_real_inputs)
        if examples:
            lines.append(repair_example(examples[index]))
        lines += compiled_lines(result, old, new)
    return lines or [Line("The fix changes no statement that could be run.", "yellow")]
