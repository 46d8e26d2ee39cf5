"""Chooses what to tell the user about a function that did not run."""

from __future__ import annotations

from torchlift.verify.judge.reasons import Advice, NotRun, Obstacle, Shortfall, StandInResult, StillRaises
from torchlift.verify.worker.protocol.failures import Cause, Failure


def advise(reason: NotRun, *, is_top_level: bool, is_in_notebook: bool, has_command: bool = False) -> Advice:
    shortfalls = [reason.cause, reason.lifted]
    failures = [each for each in map(_failure_in, shortfalls) if each is not None]
    if any(each.involves(Cause.NOT_INSTALLED) for each in failures):
        return Advice.INSTALL
    if any(each.involves(Cause.CALL_TIME, Cause.JOB_TIME) for each in failures):
        return Advice.MORE_TIME
    if any(isinstance(each, StillRaises) for each in shortfalls):
        return Advice.MEND_FIRST
    if Obstacle.UNSTABLE_ORIGINAL in shortfalls:
        return Advice.SEED
    if is_in_notebook:
        return Advice.RUN_THE_CELL
    if is_top_level:
        return Advice.RUN_THE_SCRIPT
    return Advice.EXAMPLE if has_command else Advice.REAL_INPUTS


def _failure_in(shortfall: Shortfall | None) -> Failure | None:
    match shortfall:
        case Failure():
            return shortfall
        case StillRaises(failure):
            return failure
        case StandInResult(result):
            return result.why
    return None
