"""The fixes that changed no result, and still have not earned their place."""

from __future__ import annotations

from functools import partial

from torchlift.migrate.draft import Draft
from torchlift.migrate.results import DidNotRun, HeldBack, KernelRefused, Unconfirmed
from torchlift.rewrite.rules import FixClass, Proof
from torchlift.verify import Comparison, Confirmation, FunctionKey, FunctionResult, Verdict

Results = dict[FunctionKey, FunctionResult]


def unconfirmed(draft: Draft, results: Results) -> list[HeldBack]:
    """The unsafe fixes that no run of the kind that they need has confirmed."""
    found = []
    for fix in (each for each in draft.fixes if each.fix_class is FixClass.UNSAFE):
        result = results.get(draft.function_of(fix))
        needed = Proof.FUNCTION if fix.needs is Proof.COMPILED_STEP else fix.needs  # granted without a program
        shown = result.confirmations if result else []
        own = [each for each in shown if draft.in_baseline(fix).origin[0] in each.lines] or shown
        if not own or not all(_is_enough(each, needed) for each in own):
            found.append(HeldBack(fix, _why_unconfirmed(result, own)))
    return found


def refused_kernels(comparison: Comparison, draft: Draft, results: Results) -> list[HeldBack]:
    found = []
    for fix in (each for each in draft.fixes if each.operator):
        if fault := comparison.check_kernel(results[draft.function_of(fix)], fix.operator):
            seen = (each for listed in draft.workspace.sources.observed.operators.values() for each in listed)
            short = fix.operator.partition("::")[2]  # a wrapper has a namespace of its own
            body = next((each.body for each in seen if each.name.partition("::")[2] == short), ())
            found.append(HeldBack(fix, KernelRefused(fix.operator, fault, body)))
    return found


def without_gain(comparison: Comparison, draft: Draft, results: Results) -> list[HeldBack]:
    """The fixes for graph breaks that, left out one at a time, turn out to remove none."""
    fixes = [fix for fix in draft.fixes if fix.for_graph and draft.function_of(fix) in results]
    edits = [(results[draft.function_of(fix)], fix.key, partial(draft.project_without, fix)) for fix in fixes]
    return [HeldBack(fix, reason) for fix, reason in zip(fixes, comparison.judge_gains(edits), strict=True) if reason]


def _is_enough(shown: Confirmation, needed: Proof) -> bool:
    reached = Proof.REAL_INPUTS if shown.on_real_inputs else Proof.FUNCTION if shown.in_function else Proof.STATEMENTS
    return shown.is_confirmed and reached >= needed


def _why_unconfirmed(result: FunctionResult | None, shown: list[Confirmation]) -> Unconfirmed | DidNotRun:
    if result is None:
        return Unconfirmed.NOTHING_TO_RUN
    if shown and all(each.is_confirmed for each in shown):
        return Unconfirmed.MADE_UP_INPUTS if all(each.in_function for each in shown) else Unconfirmed.ONLY_LIFTED
    return DidNotRun(result) if result.verdict is Verdict.NOT_RUN else Unconfirmed.NOTHING_TO_COMPARE
