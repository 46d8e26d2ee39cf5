"""The JSON report."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchlift.report.outcome import Outcome
from torchlift.report.places import Place, shown_path
from torchlift.rewrite.results import Diagnostic
from torchlift.verify.verdicts import Compilation, FunctionResult

REPORT_FORMAT = 1


def json_report(outcome: Outcome) -> str:
    report = {
        "version": REPORT_FORMAT,
        "findings": [_remaining(outcome, each) for each in outcome.remaining],
        "fixes": [
            _finding(each, outcome.old_place(each.path, each.origin[0]), each.origin[1]) for each in outcome.applied
        ],
        "functions": [_function(outcome, each) for each in outcome.functions],
        "errors": [{**_place(outcome.error_place(each)), "message": each.cause} for each in outcome.errors],
        "written": outcome.is_written,
        "machine": outcome.machine or None,
    }
    return json.dumps(report, indent=2) + "\n"


def _place(place: Place) -> dict[str, Any]:
    return {"path": shown_path(place.path), "cell": place.cell, "line": place.line}


def _finding(diagnostic: Diagnostic, place: Place, column: int) -> dict[str, Any]:
    return {
        **_place(place),
        "column": column,
        "rule": diagnostic.rule,
        "message": diagnostic.message,
        "severity": diagnostic.severity.label,
        "fix": diagnostic.fix_class.value,
        "note": diagnostic.note or None,
    }


def _remaining(outcome: Outcome, diagnostic: Diagnostic) -> dict[str, Any]:
    held = outcome.held_back.get(diagnostic.key)
    why = {"status": "rolled-back" if held.is_rolled_back else "unconfirmed", "reason": held.reason} if held else None
    return {**_finding(diagnostic, outcome.place_of(diagnostic), outcome.position(diagnostic)[1]), "held_back": why}


def _function(outcome: Outcome, result: FunctionResult) -> dict[str, Any]:
    before = result.compilation_before
    return {
        **_place(outcome.new_place(result.path, result.line)),
        "name": result.name,
        "verdict": result.verdict.value,
        "compile": result.compilation.status.value,
        "device": result.device,
        "backend": result.compilation.backend,
        "scope": result.scope,
        "through": result.through,
        "reason": result.reason or None,
        "input": result.input or None,
        "advice": result.advice or None,
        "references": result.references,
        "notes": result.notes,
        "runs": result.runs,
        "largest_error": result.largest_error,
        "compile_reason": result.compilation.reason or None,
        "compile_modes": {mode: status.value for mode, status in result.compilation.modes.items()},
        "breaks": _breaks(result.compilation, outcome.new_place),
        "breaks_before": _breaks(before, outcome.old_place) if before else None,
    }


def _breaks(compilation: Compilation, place: Callable[[Path, int], Place]) -> list[dict[str, Any]]:
    return [
        {**_place(place(b.path, b.line)), "cause": b.cause, "advice": b.advice, "mode": b.mode}
        for b in compilation.breaks
    ]
