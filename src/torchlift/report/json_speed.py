"""The parts of the JSON report that `--compile` adds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchlift.analysis.project.files import Project
from torchlift.report.outcome import Outcome
from torchlift.report.words.compiling import cause_text
from torchlift.report.words.speed import fault_text, hitch_place, speed_account
from torchlift.verify import Break, Compiling, Hitch, Side, SpeedResult, Spread


def speed_entry(outcome: Outcome) -> dict[str, Any] | None:
    speed, account = outcome.speed, speed_account(outcome)
    if not isinstance(speed, SpeedResult) or account is None:
        return None
    return {
        "device": speed.race.after.profile.device or speed.race.before.profile.device or None,
        "backend": speed.backend,
        "before": _side(outcome, speed.race.before, is_new=False),
        "after": _side(outcome, speed.race.after, is_new=True),
        "steps": speed.race.after.profile.run.steps,
        "compile_added": speed.compiling is Compiling.ADDED,
        "summary": [account.headline, *account.remarks],
    }


def module_entries(outcome: Outcome) -> list[dict[str, Any]] | None:
    survey = outcome.survey
    if survey is None:
        return None
    return [
        {
            "path": outcome.new_place(each.key[0], None).as_json()["path"],
            "name": each.key[1],
            "graphs": each.graphs,
            "causes": [_cause(outcome, survey.project, hitch, is_new=True) for hitch in each.hitches],
        }
        for each in survey.compiled
    ]


def _side(outcome: Outcome, side: Side, *, is_new: bool) -> dict[str, Any]:
    profile = side.profile
    return {
        "graphs": profile.graphs,
        "breaks": profile.breaks,
        "recompiles": profile.recompiles,
        "operators": profile.operators,
        **_timing("eager", side.eager),
        **_timing("compiled", side.compiled),
        "first_step_seconds": profile.first_step_seconds,
        "warm_up_seconds": profile.warm_up_seconds,
        "first_eager_step_seconds": side.first_eager_seconds,
        "error": None if profile.works else fault_text(profile),
        "causes": [_cause(outcome, profile.project, each, is_new=is_new) for each in profile.hitches],
    }


def _timing(mode: str, seconds: Sequence[float]) -> dict[str, Any]:
    spread = Spread.of(seconds) if seconds else None
    return {f"{mode}_seconds": spread and spread.median, f"{mode}_quartiles": spread and [spread.low, spread.high]}


def _cause(outcome: Outcome, ran: Project, hitch: Hitch, *, is_new: bool) -> dict[str, Any]:
    place = hitch_place(outcome, ran, hitch, is_new=is_new)
    return {
        **(place.as_json() if place else {"path": None, "line": None}),
        "kind": "break" if isinstance(hitch.cause, Break) else "recompile",
        "cause": cause_text(hitch.cause),
        "graphs": hitch.graphs,
        "compile_seconds": hitch.seconds,
    }
