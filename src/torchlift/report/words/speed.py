"""How the program's step, or the project's modules, fared under the compiler, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torchlift.analysis.project.files import Project
from torchlift.migrate.results import SpoiltStep
from torchlift.report.outcome import Outcome
from torchlift.report.places import Place
from torchlift.report.text import counted
from torchlift.report.words.compiling import cause_text, compile_text
from torchlift.report.words.program import departure_text
from torchlift.source.tracking import nearest_line
from torchlift.verify.changes.naming import path_from_worker
from torchlift.verify.judge.speed import (
    OLDEST_FOR_STEPS,
    Compiling,
    Hitch,
    Profile,
    Side,
    SpeedResult,
    Spread,
    Unmeasured,
    ratio,
)
from torchlift.verify.surveying import MOST_MODULES, Survey
from torchlift.verify.worker.protocol.replies import Break, Recompile

_UNMEASURED = {
    Unmeasured.DOES_NOT_TRAIN: "the program made no training step",
    Unmeasured.NEEDS_GPU: "the program asks for a GPU, and there is none here",
    Unmeasured.NO_STEP: "its training loop calls no module or function that a line in these files could compile",
    Unmeasured.TORCH_TOO_OLD: "that needs torch {}.{} or newer".format(*OLDEST_FOR_STEPS),
}
_NAMES_SHOWN = 5


@dataclass
class Account:
    headline: str
    #: The first row holds the headings.
    table: list[list[str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    #: By title.
    lists: dict[str, list[str]] = field(default_factory=dict)


def speed_account(outcome: Outcome) -> Account | None:
    if isinstance(outcome.speed, Unmeasured):
        return Account(f"The step was not compiled: {_UNMEASURED[outcome.speed]}")
    if outcome.speed:
        return _of_step(outcome, outcome.speed)
    return _of_modules(outcome, outcome.survey) if outcome.survey else None


def _of_step(outcome: Outcome, speed: SpeedResult) -> Account:
    before, after = speed.race.before, speed.race.after
    headings = ["", "graphs", "breaks", "recompiles", "eager step", "compiled step", "first step", "warm-up"]
    table = [headings, _row("before", before), _row("now", after)]
    lists = {
        "What hindered the compiler; lines as they were": _entries(outcome, before.profile, is_new=False),
        "What still hinders it": _entries(outcome, after.profile, is_new=True),
    }
    if before.profile.project.rewritten == after.profile.project.rewritten:
        lists = {"What hinders the compiler": _entries(outcome, after.profile, is_new=True)}
    return Account(_headline(speed), table, list(_remarks(speed)), lists)


def _headline(speed: SpeedResult) -> str:
    before, after = speed.race.before, speed.race.after
    where = f"with {speed.backend} on {_device(after.profile.device or before.profile.device)}"
    if not after.profile.works:
        return f"The step cannot be compiled {where}: {fault_text(after.profile)}"
    if not after.laps:
        return f"The step compiles {where}, and was not timed"
    if not speed.race.compiling_pays:
        return f"Compiling the step {where} was not seen to pay"
    return (
        f"Compiled {where}, the step is {_times(ratio(before.eager or after.eager, after.compiled))} as fast as eager"
    )


def _remarks(speed: SpeedResult) -> Iterator[str]:
    race = speed.race
    before, after = race.before, race.after
    if speed.compiling is Compiling.ALREADY:
        yield "The program calls torch.compile itself, and those calls were measured."
    else:
        yield (
            "The line that compiles was added."
            if speed.compiling is Compiling.ADDED
            else "No line that compiles was added."
        )
    if race.is_timed and before.laps != after.laps:
        yield f"Against the original compiled, it is {_times(ratio(before.compiled, after.compiled))} as fast."
    if speed.compiling is Compiling.ADDED and after.profile.warm_up_seconds:
        saved = Spread.of(after.eager).median - Spread.of(after.compiled).median
        yield f"The warm-up is made up for after about {round(after.profile.warm_up_seconds / saved, -1):,.0f} steps."
    if after.profile.is_unsettled:
        steps = after.profile.run.steps
        yield f"It still recompiled in step {steps}, so the time may not hold; more --steps show whether it settles."
    if not before.profile.works and before.profile.project.rewritten != after.profile.project.rewritten:
        yield f"The original cannot be compiled: {fault_text(before.profile)}."
    if after.untimed:
        yield f"Its last step could not be repeated: {after.untimed.error}."
    if speed.calls_left_out:
        yield f"No line could compile these calls, which are not timed: {', '.join(speed.calls_left_out)}."
    if speed.starts_from_repairs:
        yield "The original does not train, so `before` has every fix but those for the compiler."
    if after.laps:
        rounds = counted(len(after.laps), "round")
        yield f"Medians of {rounds}, taken in turns, with quartiles in brackets. Loading data is not timed."


def fault_text(profile: Profile) -> str:
    if profile.unavailable:
        return f"the machine is at fault, not the code: {compile_text(profile.unavailable)}"
    if profile.run.is_out_of_memory:
        return "the device ran out of memory; timing holds both versions there at once, so try a smaller batch"
    if profile.run.has_failed:
        return f"it raises {profile.run.raised.error if profile.run.raised else profile.run.last_line}"
    if profile.departure:
        return f"it trains otherwise than eagerly: {departure_text(profile.departure)}"
    return "compiling took too long; raise --timeout"


def spoilt_step_text(reason: SpoiltStep) -> str:
    race = reason.race
    if race is None or not reason.profile.works:
        return f"with it, once the step is compiled, {fault_text(reason.profile)}"
    if race.is_slower_compiled:
        return f"with it, the compiled step takes {_times(ratio(race.after.compiled, race.before.compiled))} as long"
    loss = _times(ratio(race.after.eager, race.before.eager))
    return f"with it, the eager step takes {loss} as long, and compiling does not pay"


def _row(title: str, side: Side) -> list[str]:
    profile = side.profile
    counts = [str(each) for each in (profile.graphs, profile.breaks, profile.recompiles)]
    waits = [f"{each:.3g} s" if each else "-" for each in (profile.first_step_seconds, profile.warm_up_seconds)]
    return [title, *counts, _duration(side.eager), _duration(side.compiled), *waits]


def _duration(seconds: Sequence[float]) -> str:
    if not seconds:
        return "-"
    spread = Spread.of(seconds)
    scale, unit = (1, "s") if spread.median >= 0.9 else (1000, "ms")
    return f"{spread.median * scale:.3g} {unit} ({spread.low * scale:.3g}-{spread.high * scale:.3g})"


def _times(spread: Spread) -> str:
    return f"{spread.median:.2f} times ({spread.low:.2f}-{spread.high:.2f})"


def _device(name: str) -> str:
    return "the CPU" if name in ("cpu", "") else name


def _entries(outcome: Outcome, profile: Profile, *, is_new: bool) -> list[str]:
    return [_entry(outcome, profile.project, each, is_new=is_new) for each in profile.hitches]


def _entry(outcome: Outcome, ran: Project, hitch: Hitch, *, is_new: bool) -> str:
    place = hitch_place(outcome, ran, hitch, is_new=is_new) or "in a library"
    cost = _cost(hitch)
    return f"{place}: {cause_text(hitch.cause)}" + (f" [{cost}]" if cost else "")


def hitch_place(outcome: Outcome, ran: Project, hitch: Hitch, *, is_new: bool) -> Place | None:
    """The version that ran had the lines that compile, which the user's may lack."""
    if hitch.cause.place is None:
        return None
    path = path_from_worker(outcome.root, hitch.cause.place.file)
    if path not in outcome.files:
        return outcome.old_place(path, hitch.cause.place.line)
    file = outcome.files[path]
    line = nearest_line(hitch.cause.place.line, ran.text(path), file.text if is_new else file.original)
    return (outcome.new_place if is_new else outcome.old_place)(path, line)


def _cost(hitch: Hitch) -> str:
    parts = []
    if isinstance(hitch.cause, Recompile):
        parts.append(counted(hitch.graphs, "recompilation") if hitch.graphs else "it recompiles in each call")
    elif hitch.graphs:
        parts.append(f"{counted(hitch.graphs, 'graph')} cut short")
    if hitch.seconds >= 0.1:
        parts.append(f"{hitch.seconds:.1f} s to compile")
    if isinstance(hitch.cause, Break) and hitch.cause.gives_up:
        parts.append("its whole function runs uncompiled")
    return ", ".join(parts)


def _of_modules(outcome: Outcome, survey: Survey) -> Account:
    whole = sum(not each.hitches for each in survey.compiled)
    account = Account(f"Compiled {counted(len(survey.compiled), 'module')} on made-up inputs: {whole} without a hitch")
    account.remarks.append("Nothing was timed: that needs your own step, from --run.")
    if survey.unbuilt:
        names = [name.removesuffix(".forward") for _, name in survey.unbuilt]
        more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
        account.remarks.append(f"Could not be built or compiled: {', '.join(names[:_NAMES_SHOWN])}{more}.")
    if survey.untried:
        account.remarks.append(f"{survey.untried} more were not tried; name files that hold {MOST_MODULES} at most.")
    entries = (
        _entry(outcome, survey.project, hitch, is_new=True) for each in survey.compiled for hitch in each.hitches
    )
    account.lists["What hinders the compiler"] = list(dict.fromkeys(entries))
    return account
