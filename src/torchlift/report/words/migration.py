"""Why a fix was not kept, and how the user's commands went."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from torchlift.migrate.results import (
    DidNotRun,
    HeldBack,
    KernelRefused,
    RolledBack,
    SpoiltProgram,
    SpoiltStep,
    Unconfirmed,
)
from torchlift.report.text import counted
from torchlift.report.words.compiling import compile_text
from torchlift.report.words.failures import failure_text
from torchlift.report.words.program import spoilt_text
from torchlift.report.words.speed import spoilt_step_text
from torchlift.report.words.verdicts import reason_text, reason_with_input, why_not_run
from torchlift.verify.judge.gains import NoGain, Setback
from torchlift.verify.judge.reasons import NotRun
from torchlift.verify.kernels import KernelFault, StillNotCompiled
from torchlift.verify.run.watching import CommandRun, Remark
from torchlift.verify.worker.protocol.failures import Failure
from torchlift.verify.worker.protocol.replies import Opcheck

_UNCONFIRMED = {
    Unconfirmed.ONLY_LIFTED: "it ran only lifted out of its function",
    Unconfirmed.MADE_UP_INPUTS: "it ran only on made-up inputs",
    Unconfirmed.NOTHING_TO_COMPARE: "the original gives nothing to compare it with",
    Unconfirmed.NOTHING_TO_RUN: "it changes no statement that could be run",
}
_SETBACKS = {
    Setback.NOT_WHOLE: "its function did not run whole, so it could not be compiled to show that a break is gone",
    Setback.NOT_COMPILED: "it could not be compiled to show that a break is gone: {reason}",
    Setback.NOW_WRONG: "{reason}",
    Setback.NOW_RAISES: "with it, compiling fails: {reason}",
    Setback.NO_BREAK_GONE: "it removes no graph break on the inputs that were tried",
}
_NAMES_SHOWN = 3


def held_back_text(held: HeldBack) -> str:
    match reason := held.reason:
        case RolledBack(result):
            return f"{result.name} differs: {reason_with_input(result)}"
        case SpoiltProgram(contest):
            return spoilt_text(contest)
        case SpoiltStep():
            return spoilt_step_text(reason)
        case Unconfirmed():
            return _UNCONFIRMED[reason]
        case DidNotRun(result):
            return why_not_run(result.reason) if isinstance(result.reason, NotRun) else reason_text(result)
        case KernelRefused(operator, fault, draft):
            tried = f". The draft was `{'; '.join(draft)}`" if draft else ""
            return f"the fake kernel for {operator} was not kept: {_kernel_fault(fault)}{tried}"
        case NoGain(setback, compiled):
            return _SETBACKS[setback].format(reason=compile_text(compiled))


def _kernel_fault(fault: KernelFault) -> str:
    match fault:
        case Opcheck(failure=Failure() as failure):
            return f"opcheck fails: {failure_text(failure)}"
        case Opcheck():
            return "no input that was tried reaches the operator"
        case StillNotCompiled(function, reason):
            return f"{function} still does not compile: {compile_text(reason)}"
        case Failure():
            return failure_text(fault)


def remark_texts(remarks: Iterable[Remark], told_of: Collection[str] = ()) -> Iterator[str]:
    """`told_of` are the commands whose runs the summary has described already."""
    for remark in remarks:
        if isinstance(remark, CommandRun):
            if remark.title not in told_of:
                yield f"Recorded {counted(remark.calls, 'call')} from `{remark.title}`, which {_ending(remark)}"
            continue
        yield (
            f"This system cannot keep the project read-only ({remark.refusal}), "
            "so the command ran in a full copy, and a write by an absolute path was not stopped"
        )
        if remark.left_out:
            names = [path.as_posix() for path in remark.left_out[:_NAMES_SHOWN]]
            if len(remark.left_out) > _NAMES_SHOWN:
                names.append(f"and {len(remark.left_out) - _NAMES_SHOWN} more")
            yield f"Left out of that copy, as too large to copy and not safe to link: {', '.join(names)}"


def _ending(run: CommandRun) -> str:
    if run.status is None:
        return "was stopped"
    return f"failed with: {run.last_line}" if run.status else "finished"
