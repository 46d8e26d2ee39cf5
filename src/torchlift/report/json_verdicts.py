"""The parts of the JSON report that come from running the code."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchlift.migrate.results import HeldBack
from torchlift.report.outcome import Outcome
from torchlift.report.places import Place
from torchlift.report.words.compiling import compile_text, remedy_text
from torchlift.report.words.migration import held_back_text
from torchlift.report.words.verdicts import advice_text, basis_texts, example_text, input_text, note_texts, reason_text
from torchlift.verify import Compilation, FunctionResult


def held_back_entry(held: HeldBack) -> dict[str, Any]:
    return {"status": "rolled-back" if held.is_rolled_back else "unconfirmed", "reason": held_back_text(held)}


def function_entry(outcome: Outcome, result: FunctionResult) -> dict[str, Any]:
    before = result.compilation_before
    return {
        **outcome.new_place(result.path, result.line).as_json(),
        "name": result.name,
        "verdict": result.verdict.value,
        "compile": result.compilation.status.value,
        "device": result.device.value if result.device else None,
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
