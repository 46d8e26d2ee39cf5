"""Why a function has its verdict. Each function gives "" where there is nothing to say."""

from __future__ import annotations

import textwrap

from torchlift.analysis.libraries.drift import Drift
from torchlift.report.words.failures import failure_text
from torchlift.report.words.values import scenario_text, values_text, where_text
from torchlift.verify.judge import reasons
from torchlift.verify.judge.reasons import Advice, Caveat, Obstacle, OneVersion
from torchlift.verify.judge.verdicts import FunctionResult
from torchlift.verify.run.session import EXAMPLES_FILE
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.jobs import Device, Jit
from torchlift.verify.worker.protocol.rehearsals import Liberty
from torchlift.verify.worker.protocol.replies import OldRule

_OBSTACLES = {
    Obstacle.TRAINING_LOOP: "it holds a training loop",
    Obstacle.OTHER_INTERFACE: "it cannot be called in the same way in both versions",
    Obstacle.NOT_REACHED: "no input that was tried reaches it",
    Obstacle.UNSTABLE_ORIGINAL: "the original gives another result each time it runs",
    Obstacle.ONLY_NAN: "every result was NaN",
    Obstacle.OTHER_DRAWS: "the two versions draw other random numbers here",
    Obstacle.TRAINS_OTHERWISE: "a repair changes where gradients go, so the original is no reference for training",
    Obstacle.REMOVED_NOT_REACHED: "no input that was tried reaches the code that it replaces",
    Obstacle.PARAMETERS_CHANGED: "its parameters changed, so only its callers can show whether it agrees",
    Obstacle.STATE_RENAMED: "it reads an attribute that only one version sets, so it cannot be run on its own",
    Obstacle.NEEDS_OTHER_CHANGES: "it agrees only if other changed statements make up for it",
    Obstacle.USES_NOT_RUN: "it gives a value of another type or layout, and not all the code that uses it was run",
}
_ADVICE = {
    Advice.INSTALL: "install that package, or name an environment that has it with --python",
    Advice.MORE_TIME: f"raise --timeout, or give it small inputs in {EXAMPLES_FILE}",
    Advice.MEND_FIRST: "mend that first; --old-python can then compare it with what it used to compute",
    Advice.SEED: "seed the generator that it uses",
    Advice.RUN_THE_CELL: "run the cell yourself, since calls in a notebook cannot be recorded",
    Advice.RUN_THE_SCRIPT: "--run with the script's own command would show what its variables hold",
    Advice.EXAMPLE: f"--run gave no call that gets there and can be replayed, so call it in {EXAMPLES_FILE}",
    Advice.REAL_INPUTS: f"give it real inputs with --run, or call it in {EXAMPLES_FILE}",
}
_CAVEATS = {
    Caveat.BECAME_FLOAT: "a stored NumPy scalar became Python's float of the same value",
    Caveat.BECAME_TENSOR: "a NumPy value became a tensor of the same value",
    Caveat.BECAME_BOOLEAN: "a uint8 mask became boolean",
    Caveat.WIDENED: "on integers, a float32 result is now float64",
    Caveat.FOLLOWS_INPUT: "what was fixed as float32 on the CPU now follows its input's dtype, device and layout",
    Caveat.FUNCTION_REPLACED: "what replaces an instance of an `autograd.Function`, which cannot be called, "
    "was not compared",
    Caveat.OTHER_FORM: "a value now follows its input's dtype, device or layout",
    Caveat.SOFTMAX_NOT_CALLED: "a softmax layer that it does not call now states its `dim`",
    Caveat.CALLERS_AGREE: "its result has another type, strides or memory, which none of its callers here sees",
    Caveat.OTHER_STRIDES: "a result that kept the strides of an input that is not contiguous now has others",
    Caveat.NO_LONGER_SHARED: "a result that was its input on some values only is now always a new tensor",
    Caveat.STATE_AS_TENSOR: "an attribute's number is now a tensor, as exact as float32; only its own class reads it",
    Caveat.WRITE_COUNTS: "autograd now counts a write, so a backward pass that saved the old value would raise",
    Caveat.OPAQUE: "an object in the result shows nothing of what it holds, so only its type was compared",
    Caveat.CUDA_ON_CPU: "CUDA calls were mapped to the CPU",
    Caveat.CUDA_ELSEWHERE: "CUDA calls were mapped to this machine's accelerator",
    Caveat.SIMULATED_GPU: "placement was checked on a simulated GPU",
    Caveat.GPU_ARM_NOT_RUN: "a statement that the original had for the GPU did not run",
    Caveat.ONLY_COMPILED: "what stands under `is_compiling()` is tested only by compiling, on one input",
    Caveat.INHERITED: "the original differs from the old PyTorch's result too",
}
_LIBERTIES = {
    Liberty.LOOPS_CUT: "long loops were cut to a few turns, in both versions",
    Liberty.OPTIONS_SHRUNK: "large integer options were made smaller",
    Liberty.BATCHES_MADE_UP: "a data set is missing, so its loader gave made-up batches",
    Liberty.TEXT_MADE_UP: "a text file is missing, so a made-up one was read",
    Liberty.NO_CHECKPOINT: "a checkpoint is missing, so the model kept its initial weights",
    Liberty.ENDED_EARLY: "the script that called it raises later on, in both versions",
    Liberty.STEPS_DAMPED: "the optimiser's eps was raised, so that it does not magnify rounding errors",
}
_OLD_RULES = {
    OldRule.NUMPY: "NumPy's answer for the same values",
    OldRule.BYTE_MASKS: "masks as they were before PyTorch 1.2",
    OldRule.SCALAR_INDEX: "`[0]` on a scalar as it was before PyTorch 0.4",
    OldRule.WRITES_LAND: "the original with its lost write made to land",
    OldRule.TORCH_DRAWS: "the original drawing from torch's generator",
    OldRule.VOLATILE: "`volatile` as it was before PyTorch 0.4",
}
_NO_EXCEPTION = frozenset(Cause) - {Cause.RAISED, Cause.MISPLACED, Cause.UNSET_GLOBAL}
_DEVICES = {Device.CPU: "the CPU", Device.OTHER: "the accelerator", Device.SIMULATED: "a simulated GPU"}


def reason_text(result: FunctionResult) -> str:
    match reason := result.reason:
        case reasons.Differs(counterexample, statement):
            where = f"in the statement at {_line(statement)}, " if statement else ""
            return where + _counterexample(counterexample)
        case reasons.NotRun():
            share = f"{reason.changes_run} of {reason.changes} changes ran; " if reason.changes_run else ""
            return f"{share}{_line(reason.line)} did not run: {why_not_run(reason)}"
        case reasons.NotWhole(cause):
            return f"it did not run whole: {_shortfall(cause)}"
        case OneVersion():
            return (
                "it was removed"
                if reason is OneVersion.REMOVED
                else "it is new, so there is no original to compare with"
            )
        case reasons.ImportChanged(name, True):
            return f"`{name}` is imported from elsewhere; its unchanged users were not run"
        case reasons.ImportChanged(name):
            return f"`{name}` is still used, but no longer imported"
        case reasons.ImportFails(statement, failure):
            why = failure_text(failure) if failure else "the project has no such name there"
            return f"the new `{statement}` fails: {why}"
        case None:
            return ""


def input_text(result: FunctionResult) -> str:
    counterexample = result.counterexample
    if counterexample is None:
        return ""
    where = "" if counterexample.device is Device.CPU else f", on {device_text(counterexample.device)}"
    return scenario_text(counterexample.scenario) + where


def device_text(device: Device | None) -> str:
    return _DEVICES.get(device or Device.CPU, "the GPU")


def reason_with_input(result: FunctionResult) -> str:
    return f"{reason_text(result)} (on {input_text(result)})" if result.counterexample else reason_text(result)


def example_text(result: FunctionResult) -> str:
    """Code to paste, with what each version gave as comments."""
    example = result.counterexample.example if result.counterexample else None
    if example is None:
        return ""
    outputs = {"old": example.old_output, "new": example.new_output}
    shown = {name: " ".join(text.split()) or "(prints nothing)" for name, text in outputs.items()}
    return "\n".join([example.code, *(f"# {name}: {textwrap.shorten(text, 400)}" for name, text in shown.items())])


def advice_text(result: FunctionResult) -> str:
    return _ADVICE[result.advice] if result.advice else ""


def note_texts(result: FunctionResult) -> list[str]:
    return sorted({_note(each) for each in result.notes})


def basis_texts(result: FunctionResult) -> list[str]:
    return sorted(map(_basis, result.bases))


def why_not_run(reason: reasons.NotRun) -> str:
    cause = _shortfall(reason.cause)
    return f"{cause}; lifted out, {_shortfall(reason.lifted)}" if reason.lifted else cause


def _line(line: reasons.SourceLine) -> str:
    return f"line {line.line}" if line.cell is None else f"line {line.line} of cell {line.cell}"


def _scripted(jit: Jit) -> str:
    return "traced" if jit is Jit.TRACE else "scripted"


def _counterexample(counterexample: reasons.Counterexample) -> str:
    text = _difference(counterexample.difference)
    if counterexample.jit:
        text = f"once {_scripted(counterexample.jit)}, {text}"
    return f"{text}, against torch {counterexample.old_torch}" if counterexample.old_torch else text


def _difference(difference: reasons.Difference) -> str:
    match difference:
        case reasons.ValuesDiffer():
            return values_text(difference)
        case reasons.HooksSkipped(layer):
            return f"{where_text(layer)} is no longer called, so its hooks do not run"
        case reasons.NewRaises(failure) if failure.cause in _NO_EXCEPTION:
            return f"the new version does not return: {failure_text(failure)}"
        case reasons.NewRaises(failure):
            return f"the new version raises {failure_text(failure)}"
        case reasons.RefusalChanged(old, new):
            instead = f"raises {failure_text(new)}" if new else "does not"
            return f"the original raises {failure_text(old)}, and the new version {instead}"
        case reasons.BackwardRaises(failure):
            return f"a second call and one backward pass now raise {failure_text(failure)}"
        case reasons.DrawsDiffer():
            return "the next random number drawn after the call is another"


def _shortfall(shortfall: reasons.Shortfall) -> str:
    match shortfall:
        case Failure():
            return failure_text(shortfall)
        case Obstacle():
            return _OBSTACLES[shortfall]
        case reasons.StillRaises(failure):
            return f"it still raises {failure_text(failure)}"
        case reasons.StandInResult(result):
            return f"its result comes from a stand-in for `{result.name}`: {failure_text(result.why)}"
        case reasons.ExpressionDiffers(counterexample):
            return f"a changed expression differs on its own: {_counterexample(counterexample)}"


def _note(note: reasons.Note) -> str:
    match note:
        case Caveat():
            return _CAVEATS[note]
        case Liberty():
            return _LIBERTIES[note]
        case reasons.OriginalRaises(failure):
            return f"the original raises {failure_text(failure)}"
        case reasons.RaisesInHalf(failure):
            return f"in float16 it now raises {failure_text(failure)}"
        case reasons.AlsoRuns(jit):
            return f"it also runs {_scripted(jit)}"


def _basis(basis: reasons.Basis) -> str:
    match basis:
        case OldRule():
            return _OLD_RULES.get(basis) or f"the original under an old rule ({Drift[basis.name]})"
        case reasons.SameValues():
            return "the original's values, gradients aside"
        case reasons.OldTorch(version):
            return f"the original on torch {version}"
