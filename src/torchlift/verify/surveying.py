"""Compiles the project's modules on made-up inputs, where there is no program to take the step from."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.analysis.syntax.tree import find, last_name, parent
from torchlift.verify.changes.units import functions
from torchlift.verify.inputs.scenarios import to_compile
from torchlift.verify.inputs.targets import Planner
from torchlift.verify.judge.speed import Hitch, hitches_of
from torchlift.verify.judge.verdicts import FunctionKey
from torchlift.verify.preparing import prepare
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.failures import Failure
from torchlift.verify.worker.protocol.jobs import Compile
from torchlift.verify.worker.protocol.replies import CompileReport, Mode

#: Each takes a second or more.
MOST_MODULES = 100


@dataclass(frozen=True)
class Surveyed:
    key: FunctionKey
    graphs: int
    hitches: list[Hitch]


@dataclass
class Survey:
    #: Whose lines the hitches name.
    project: Project
    compiled: list[Surveyed] = field(default_factory=list)
    #: No input was found for these, or they took too long to compile.
    unbuilt: list[FunctionKey] = field(default_factory=list)
    #: Those beyond the limit.
    untried: int = 0


def forwards(planner: Planner, paths: Sequence[Path]) -> list[FunctionKey]:
    """Of every module. Those that nothing in their own file builds come first, as they hold the others."""
    found = [each for path in paths for each in _forwards_in(planner, path)]
    return [key for key, _ in sorted(found, key=lambda each: each[1])]


def _forwards_in(planner: Planner, path: Path) -> Iterator[tuple[FunctionKey, bool]]:
    with planner.working_on(path):
        module = planner.new.project.module(path)
        if module is None:
            return
        built = {last_name(call.func) for each in module.nodes(ast.ClassDef) for call in find(each, ast.Call)}
        for name, function in functions(module).items():
            owner = parent(function)
            if name.endswith(".forward") and isinstance(owner, ast.ClassDef) and planner.new.classes.is_module(owner):
                yield (path, name), owner.name in built


def survey_module(session: Session, planner: Planner, key: FunctionKey) -> Surveyed | None:
    prepared = prepare(session, planner, key, {})
    if prepared is None:
        return None
    program, conditions, cases = prepared
    # Breaks are Dynamo's doing, so no backend need do any work.
    report = session.run(Compile(program, conditions, to_compile(cases), "eager", (Mode.DEFAULT,)))
    run = report.modes[Mode.DEFAULT] if isinstance(report, CompileReport) else None
    if run is None or isinstance(run.record, Failure):
        return None
    return Surveyed(key, run.graphs, [*hitches_of(run.breaks, []), *map(Hitch, run.recompiles)])
