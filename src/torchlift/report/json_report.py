"""The JSON report."""

from __future__ import annotations

import json
from typing import Any

from torchlift.report.outcome import Outcome, shown_path
from torchlift.rewrite.results import Diagnostic
from torchlift.verify.verdicts import Compilation, FunctionResult

REPORT_FORMAT = 1


def json_report(outcome: Outcome) -> str:
    report = {
        "version": REPORT_FORMAT,
        "findings": [_remaining(outcome, each) for each in outcome.remaining],
        "fixes": [_finding(each, each.origin) for each in outcome.applied],
        "functions": [_function(each) for each in outcome.functions],
        "errors": [
            {"path": shown_path(each.path), "line": each.line, "message": each.cause} for each in outcome.errors
        ],
        "written": outcome.is_written,
        "machine": outcome.machine or None,
    }
    return json.dumps(report, indent=2) + "\n"


def _finding(diagnostic: Diagnostic, position: tuple[int, int]) -> dict[str, Any]:
    return {
        "path": shown_path(diagnostic.path),
        "line": position[0],
        "column": position[1],
        "rule": diagnostic.rule,
        "message": diagnostic.message,
        "severity": diagnostic.severity.label,
        "fix": diagnostic.fix_class.value,
        "note": diagnostic.note or None,
    }


def _remaining(outcome: Outcome, diagnostic: Diagnostic) -> dict[str, Any]:
    held = outcome.held_back.get(diagnostic.key)
    why = {"status": "rolled-back" if held.is_rolled_back else "unconfirmed", "reason": held.reason} if held else None
    return {**_finding(diagnostic, outcome.position(diagnostic)), "held_back": why}


def _function(result: FunctionResult) -> dict[str, Any]:
    before = result.compilation_before
    return {
        "path": shown_path(result.path),
        "name": result.name,
        "line": result.line,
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
        "breaks": _breaks(result.compilation),
        "breaks_before": _breaks(before) if before else None,
    }


def _breaks(compilation: Compilation) -> list[dict[str, Any]]:
    return [{"path": shown_path(b.path), "line": b.line, "cause": b.cause, "mode": b.mode} for b in compilation.breaks]
