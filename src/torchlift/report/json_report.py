"""The JSON report."""

from __future__ import annotations

import json
from typing import Any

from torchlift.report.outcome import Outcome
from torchlift.report.places import Place
from torchlift.rewrite.results import Diagnostic

REPORT_FORMAT = 1


def json_report(outcome: Outcome) -> str:
    functions, held_back, program, machine = [], {}, None, None
    if outcome.functions or outcome.held_back or outcome.program or outcome.environment:
        from torchlift.report import json_verdicts  # it loads the verifier, which `check` does without

        functions = [json_verdicts.function_entry(outcome, each) for each in outcome.functions]
        held_back = {key: json_verdicts.held_back_entry(each) for key, each in outcome.held_back.items()}
        program = outcome.program and json_verdicts.program_entry(outcome, outcome.program)
        machine = outcome.environment and json_verdicts.machine_entry(outcome.environment)
    speed = modules = None
    if outcome.speed or outcome.survey:
        from torchlift.report import json_speed

        speed, modules = json_speed.speed_entry(outcome), json_speed.module_entries(outcome)
    report = {
        "version": REPORT_FORMAT,
        "program": program,
        "speed": speed,
        "modules": modules,
        "findings": [
            _finding(each, outcome.place_of(each), outcome.position(each)[1]) | {"held_back": held_back.get(each.key)}
            for each in outcome.remaining
        ],
        "fixes": [
            _finding(each, outcome.old_place(each.path, each.origin[0]), each.origin[1]) for each in outcome.applied
        ],
        "functions": functions,
        "errors": [{**outcome.error_place(each).as_json(), "message": each.cause} for each in outcome.errors],
        "warnings": [{**place.as_json(), "message": message} for place, message in outcome.warnings],
        "written": outcome.is_written,
        "machine": machine,
    }
    return json.dumps(report, indent=2) + "\n"


def _finding(diagnostic: Diagnostic, place: Place, column: int) -> dict[str, Any]:
    return {
        **place.as_json(),
        "column": column,
        "rule": diagnostic.rule,
        "message": diagnostic.message,
        "severity": diagnostic.severity.label,
        "fix": diagnostic.fix_class.value,
        "note": diagnostic.note or None,
    }
