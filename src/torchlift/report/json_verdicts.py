"""The parts of the JSON report that come from running the code."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchlift.migrate.results import HeldBack
from torchlift.report.outcome import Outcome
from torchlift.report.places import Place
from torchlift.report.words.compiling import compile_text, remedy_text
from torchlift.report.words.migration import held_back_text
from torchlift.report.words.program import ProgramWords, command_text, facts
from torchlift.report.words.verdicts import advice_text, basis_texts, example_text, input_text, note_texts, reason_text
from torchlift.verify import Agreement, Compilation, Departure, Device, Environment, FunctionResult, ProgramResult


def held_back_entry(held: HeldBack) -> dict[str, Any]:
    return {"status": "rolled-back" if held.is_rolled_back else "unconfirmed", "reason": held_back_text(held)}


def machine_entry(environment: Environment) -> dict[str, str | None]:
    return {
        "python": environment.python,
        "torch": environment.torch,
        "gpu": environment.gpu,
        "old_torch": environment.old_torch,
        "device": environment.accelerator.kind if environment.accelerator else "cpu",
    }


def _device_type(outcome: Outcome, result: FunctionResult) -> str | None:
    """As `torch.device` calls it."""
    if result.device is Device.OTHER and outcome.environment and outcome.environment.accelerator:
        return outcome.environment.accelerator.kind
    return result.device.value if result.device else None


def function_entry(outcome: Outcome, result: FunctionResult) -> dict[str, Any]:
    before = result.compilation_before
    return {
        **outcome.new_place(result.path, result.line).as_json(),
        "name": result.name,
        "verdict": result.verdict.value,
        "compile": result.compilation.status.value,
        "device": _device_type(outcome, result),
        "backend": result.compilation.backend,
        "scope": result.extent.value if result.extent else None,
        "through": result.through,
        "reason": reason_text(result) or None,
        "input": input_text(result) or None,
        "example": example_text(result) or None,
        "unchecked": result.is_unchecked,
        "advice": advice_text(result) or None,
        "references": basis_texts(result),
        "notes": note_texts(result),
        "runs": result.runs,
        "largest_error": result.largest_error,
        "compile_reason": compile_text(result.compilation.reason) or None,
        "compile_modes": {mode.value: status.value for mode, status in result.compilation.modes.items()},
        "breaks": _breaks(result.compilation, outcome.new_place),
        "breaks_before": _breaks(before, outcome.old_place) if before else None,
    }


def _breaks(compilation: Compilation, place: Callable[[Path, int], Place]) -> list[dict[str, Any]]:
    return [
        {
            **place(each.path, each.line).as_json(),
            "cause": compile_text(each.cause),
            "advice": remedy_text(each),
            "mode": each.mode.value,
        }
        for each in compilation.breaks
    ]


def program_entry(outcome: Outcome, program: ProgramResult) -> dict[str, Any]:
    words, finding = ProgramWords(outcome), program.contest.finding
    agreement = finding if isinstance(finding, Agreement) else None
    error = finding.error if isinstance(finding, Departure) else agreement and agreement.largest_error
    return {
        "command": command_text(program),
        "before": words.state(program.before, is_new=False),
        "after": words.state(program.after, is_new=True),
        "steps": program.after.steps,
        "verdict": program.verdict.value,
        "reference": words.reference(program.contest) if isinstance(finding, Agreement | Departure) else None,
        "largest_error": error if isinstance(error, float) and math.isfinite(error) else None,
        "steps_compared": agreement.steps if agreement else 0,
        "finished": program.after.has_finished,
        "diverges_at": program.after.diverges_at,
        "needs_gpu": bool(program.after.cuda),
        "summary": [text for _, text in facts(outcome, program)],
    }
