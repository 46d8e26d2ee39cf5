"""Turns what the compiler said into evidence for rules."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.analysis.project.hindrances import Hindrance, StepCall
from torchlift.analysis.project.observations import call_key, function_key
from torchlift.analysis.syntax.loops import invariant_loop
from torchlift.analysis.syntax.tree import line_range
from torchlift.verify.changes.naming import path_from_worker
from torchlift.verify.inputs.sightings import node_at
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.replies import Break, BreakKind, Recompile, RecompileKind
from torchlift.verify.worker.protocol.speed import Callee, Entry

_HINDRANCES = {
    BreakKind.VALUE_READ: Hindrance.VALUE_READ,
    BreakKind.DYNAMIC_SHAPE: Hindrance.DYNAMIC_SHAPE,
    BreakKind.BRANCH: Hindrance.BRANCH,
    BreakKind.RECURRENT_LAYER: Hindrance.RECURRENT_LAYER,
    BreakKind.NUMPY: Hindrance.UNTRACEABLE,
    BreakKind.FOREIGN_CALL: Hindrance.UNTRACEABLE,
    BreakKind.PYTHON_RANDOM: Hindrance.UNTRACEABLE,
    BreakKind.FOREIGN_ITEMS: Hindrance.UNTRACEABLE,
    BreakKind.RAISES_IN_TRACING: Hindrance.UNTRACEABLE,
    BreakKind.SPARSE: Hindrance.UNTRACEABLE,
    BreakKind.OTHER: Hindrance.UNTRACEABLE,
    RecompileKind.SIZE: Hindrance.CHANGING_SIZE,
    RecompileKind.EQUAL_SIZES: Hindrance.EQUAL_SIZES,
    RecompileKind.ATTRIBUTE: Hindrance.CHANGING_ATTRIBUTE,
}


def note_step(project: Project, entries: Iterable[Entry], *, needs_line: bool) -> list[str]:
    """A module is compiled before its loop, where there is one. Anything else is compiled where it is defined.

    Gives the calls for which there is neither place.
    """
    evidence, left_out = project.sources.observed.compiler, []
    for entry in entries:
        evidence.traced.update(filter(None, (key_at(project, each) for each in entry.reached)))
        call, definition = node_at(project, entry.spot, ""), key_at(project, entry.definition)
        if entry.numpy_integers and isinstance(call, ast.Call):
            evidence.numpy_integers[call_key(call)] = entry.numpy_integers
        if not needs_line or not isinstance(call, ast.Call):
            continue
        if entry.callee is not Callee.FUNCTION and invariant_loop(call.func):
            evidence.calls[call_key(call)] = StepCall[entry.callee.name]
        elif definition:
            evidence.entries.add(definition)
        else:
            left_out.append(ast.unparse(call.func))
    return list(dict.fromkeys(left_out))


def note_hitches(project: Project, causes: Iterable[Break | Recompile]) -> set[tuple[Path, str]]:
    """Gives the functions that they are in."""
    functions = set()
    for cause in causes:
        if key := key_at(project, cause.place):
            functions.add(key)
            noted = project.sources.observed.compiler.hindrances.setdefault(key, set())
            noted.update(filter(None, [_HINDRANCES.get(cause.kind)]))
            if isinstance(cause, Break) and cause.gives_up:
                noted.add(Hindrance.GIVEN_UP)
    return functions


def key_at(project: Project, place: Place | None) -> tuple[Path, str] | None:
    """Of the innermost function there."""
    module = project.module(path_from_worker(project.sources.root, place.file)) if place else None
    if module is None or place is None:
        return None
    functions = module.nodes(ast.FunctionDef)
    around = [each for each in functions if place.line in line_range([each], False)]
    return function_key(max(around, key=lambda each: each.lineno).body[0]) if around else None
