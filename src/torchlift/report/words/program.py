"""What happened to the user's program, in words."""

from __future__ import annotations

from collections.abc import Iterator

from torchlift.analysis.libraries.drift import Drift
from torchlift.analysis.project.files import Project
from torchlift.report.commands import quoted
from torchlift.report.outcome import Outcome
from torchlift.report.places import Place, place_in
from torchlift.report.text import counted
from torchlift.source.cells import is_notebook
from torchlift.verify.inputs.sightings import line_of_spot
from torchlift.verify.judge.programs import Contest, Ending, ProgramResult, ProgramRun, Uncompared, Yardstick
from torchlift.verify.judge.training import Departure, Quantity
from torchlift.verify.judge.verdicts import Verdict
from torchlift.verify.worker.protocol.programs import Backward, Lack, Raised, Spot

_UNCOMPARED = {
    Uncompared.NO_STEPS: "there is no training step to compare",
    Uncompared.ORIGINAL_STOPS: "the original does not get as far as a step",
    Uncompared.NOT_FINITE: "the original's first loss is not finite",
    Uncompared.UNREPEATABLE: "two runs of the original differ from each other, as with an unseeded environment",
    Uncompared.OWN_DRAWS: "it draws random numbers that the two versions of PyTorch do not share",
}
_QUANTITIES = {Quantity.LOSS: "the loss is", Quantity.GRADIENTS: "the gradients' norm is"}
#: The packages that are installed under another name than they are imported by.
_DISTRIBUTIONS = {"cv2": "opencv-python", "PIL": "pillow", "sklearn": "scikit-learn", "skimage": "scikit-image"}
_DISTRIBUTIONS |= {"yaml": "pyyaml", "bs4": "beautifulsoup4"}
_PLACES_SHOWN = 3


def command_text(program: ProgramResult) -> str:
    return "; ".join(program.commands)


def headline(program: ProgramResult) -> str:
    after, now = program.after, " now" if program.before.has_failed else ""
    if after.has_failed:
        return "The program still stops" if program.before.has_failed else "The program stops"
    if not after.has_run:
        return "The program was not seen to train"
    if program.verdict is Verdict.DIFFERS:
        return "The program runs, and trains differently"
    if after.diverges_at:
        return f"The program{now} runs, but its loss is not finite from step {after.diverges_at} on"
    if program.verdict is Verdict.NOT_RUN and program.before.has_failed:
        return "The program was stopped before the step at which it used to fail"
    return f"The program{now} trains" if after.steps else f"The program{now} runs"


def facts(outcome: Outcome, program: ProgramResult) -> Iterator[tuple[str, str]]:
    """Each with a word that says what it is about."""
    words = ProgramWords(outcome)
    yield "before", words.course(program.before, is_new=False)
    yield "now", words.course(program.after, is_new=True)
    if program.after.steps or isinstance(program.contest.finding, Departure):
        yield "losses", words.comparison(program)
    if program.void:
        yield "", f"{words.reference(program.void)} was no reference: {words.why_void(program.void)}"
    for need in program.unmended[:_PLACES_SHOWN]:
        yield "cause", f"{words.place(need.spot, is_new=True)}: {Drift[need.rule.name]}"
    if advice := _advice(program.after):
        yield "next", advice
    if program.after.cuda:
        places = list(dict.fromkeys(str(words.place(spot, is_new=True)) for spot in program.after.cuda))
        more = f" and {len(places) - _PLACES_SHOWN} more" if places[_PLACES_SHOWN:] else ""
        asking = f"{', '.join(places[:_PLACES_SHOWN])}{more}"
        yield (
            "GPU",
            f"it asks for one at {asking}. There is no CUDA here, so these runs got the CPU; yours will need one",
        )
    if dating := outcome.dating:
        version = ".".join(map(str, dating.version))
        yield "dated", f"PyTorch {version} or older, as {dating.evidence}; --from-torch overrides this"


class ProgramWords:
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def place(self, spot: Spot, *, is_new: bool) -> Place | str:
        outcome = self.outcome
        sources = (outcome.new_sources if is_new else None) or outcome.sources
        if sources is None or (spot.file and not is_notebook(outcome.root / spot.file)):
            return place_in(outcome.root / spot.file, "", spot.line)
        project = Project(sources, {file.path: file.text for file in outcome.changed} if is_new else {})
        found = line_of_spot(project, spot)
        return place_in(found[0].path, found[0].text, found[1]) if found else f"line {spot.line} of a cell"

    def state(self, run: ProgramRun, *, is_new: bool) -> str:
        """For the JSON report: `ran`, or what kept it from running."""
        if run.has_run:
            return "ran"
        if run.raised and run.raised.spots:
            return f"{self.place(run.raised.spots[0], is_new=is_new)}: {run.raised.error}"
        if run.has_failed:
            return run.raised.error if run.raised else f"exit status {run.status}: {run.last_line}"
        return "it made no step in the time allowed, and was stopped"

    def course(self, run: ProgramRun, *, is_new: bool) -> str:
        steps = counted(run.steps, "step")
        if run.ending is Ending.FINISHED:
            return f"it ran to its end, {f'in {steps}' if run.steps else 'and no training step was seen'}"
        if run.ending is Ending.STOPPED:
            return f"it ran for {steps}, and was stopped there; what comes later has not run"
        state = self.state(run, is_new=is_new)
        return (
            f"it failed {f'after {steps}' if run.steps else 'before its first step'}: {state}"
            if run.has_failed
            else state
        )

    def reference(self, contest: Contest) -> str:
        if contest.yardstick is Yardstick.OLD_TORCH:
            environment = self.outcome.environment
            return f"the original on torch {environment.old_torch if environment else 'of --old-python'}"
        if contest.yardstick is Yardstick.AS_PYTHON2:
            return "the original in Python 3's spelling, with Python 2's division and lists, under the old rules"
        return "the original" if contest.yardstick is Yardstick.ORIGINAL else "the original under the old rules"

    def comparison(self, program: ProgramResult) -> str:
        finding, reference = program.contest.finding, self.reference(program.contest)
        if isinstance(finding, Uncompared):
            return f"not compared: {_UNCOMPARED[finding]}"
        if isinstance(finding, Departure):
            text = f"differ from {reference}: {departure_text(finding)}"
            return f"{text}. {_inheritance(program)}" if program.is_inherited else text
        text = f"match {reference} for {counted(finding.steps, 'step')}"
        text += f"; the largest relative error is {finding.largest_error:.2g}"
        if finding.has_drifted:
            text += ". After that, rounding errors have grown too large to tell"
        if program.shared_fixes and program.contest.yardstick in (Yardstick.OLD_RULES, Yardstick.AS_PYTHON2):
            text += f". Both hold {counted(program.shared_fixes, 'fix')} that no old rule stands for"
        if program.contest.yardstick is Yardstick.AS_PYTHON2:
            text += ". Python 2 itself was not run"
        return text

    def why_void(self, contest: Contest) -> str:
        if not contest.reference.has_run and not contest.reference.trace:
            return self.course(contest.reference, is_new=False)
        return _UNCOMPARED[contest.finding] if isinstance(contest.finding, Uncompared) else ""


def _inheritance(program: ProgramResult) -> str:
    but = f" but for {counted(program.shared_fixes, 'fix')} that no old rule stands for" if program.shared_fixes else ""
    cause = "rounding, or a change in PyTorch that torchlift does not know"
    return f"So does the original on today's PyTorch, unchanged{but}; the cause may be {cause}"


def departure_text(departure: Departure) -> str:
    start = f"at step {departure.step}"
    if departure.quantity is Quantity.SEQUENCE:
        return f"{start} one of them has ended, or makes other backward passes and steps"
    if departure.quantity is Quantity.PARAMETERS:
        return f"{start} the parameters differ by {departure.error:.2g} of their size"
    return f"{start} {_QUANTITIES[departure.quantity]} {departure.found:.6g}, where it was {departure.expected:.6g}"


def spoilt_text(contest: Contest) -> str:
    if isinstance(contest.finding, Departure):
        return f"the program trains differently with it: {departure_text(contest.finding)}"
    run = contest.candidate
    return f"the program fails with it: {run.raised.error if run.raised else run.last_line}"


def losses(run: ProgramRun) -> dict[int, list[tuple[int, float]]]:
    """By their order within a step, as a GAN has several: each loss with its step, from 1."""
    series: dict[int, list[tuple[int, float]]] = {}
    position, step = 0, -1
    for entry in (each for each in run.trace if isinstance(each, Backward)):
        position, step = position + 1 if entry.step == step else 0, entry.step
        series.setdefault(position, []).append((step + 1, entry.loss))
    return series


def _advice(run: ProgramRun) -> str:
    if run.ending is Ending.STALLED:
        return "if it needs longer to prepare its data, raise --timeout"
    if not run.has_failed:
        return "`torch.autograd.set_detect_anomaly(True)` shows where a NaN arises" if run.diverges_at else ""
    raised = run.raised or Raised(run.last_line)
    if raised.lack is Lack.PACKAGE:
        name = quoted(_DISTRIBUTIONS.get(raised.lacking, raised.lacking))
        return f"the package {raised.lacking} is missing. Try `pip install {name}`, and run this again"
    if raised.lack is Lack.FILE:
        missing = f"the file or folder {raised.lacking}" if raised.lacking else "a file"
        return f"{missing} is missing. Put it there, or point the command at your data, and run this again"
    if raised.lack is Lack.NETWORK:
        return "it could not download something. Fetch that first, and run this again"
    if "start a new process before" in raised.error:
        guard = '`if __name__ == "__main__":`'
        return (
            f"on macOS, on Windows and from Python 3.14, a new process imports the script. Put its work under {guard}"
        )
    if run.is_out_of_memory:
        return "the device ran out of memory. Free some, or make the batch smaller, and run this again"
    if "Weights only load failed" in raised.error or "allow_pickle" in raised.error:
        return "that file can run code when it is loaded. If you trust it, add --trust-checkpoints"
    return "mend that by hand, and run this again"
