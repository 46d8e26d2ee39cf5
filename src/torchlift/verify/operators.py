"""Finds the custom operators that have no fake kernel, and checks the kernels that were written for them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from torchlift.analysis.infer.custom_operators import operator_key
from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.observations import Operator
from torchlift.analysis.syntax.tree import Module, find
from torchlift.verify.examination import Calls
from torchlift.verify.naming import path_from_worker
from torchlift.verify.replies import Job
from torchlift.verify.scenarios import Scenario, scenarios
from torchlift.verify.session import Session
from torchlift.verify.targets import Planner
from torchlift.verify.units import functions, whole_unit

_ATTEMPTS = 160
_SIGNS = ("ops", "custom_op", "torch_")


def observe_operators(session: Session, planner: Planner, paths: list[Path], given: Calls) -> dict[str, list[Operator]]:
    """Runs each function that calls into an extension. By the name that `operator_key` gives the call."""
    found: dict[str, list[Operator]] = {}
    for module, name in _callers(planner.old, paths):
        job, cases = _prepared(session, planner, module, name, given)
        for each in session.run({**job, "task": "operators", "scenarios": cases}).get("operators", ()) if cases else ():
            file, line = each.pop("place")
            operator = Operator(**{**each, "body": tuple(each["body"])})
            place = planner.old.project.module(path_from_worker(planner.root, file))
            calls = (
                [call for call in place.nodes(ast.Call) if call.lineno <= line <= (call.end_lineno or 0)]
                if place
                else []
            )
            for key in filter(None, (operator_key(planner.old, call) for call in calls)):
                known = found.setdefault(key, [])
                known += [operator] if all(other.name != operator.name for other in known) else []
    return found


def check_operator(
    session: Session, planner: Planner, path: Path, name: str, operator: str, given: Calls
) -> str | None:
    """Why the new version's fake kernel does not pass `opcheck` on this function's calls; None if it does."""
    job, cases = _prepared(session, planner, planner.new.project.load(path), name, given)
    reply = session.run({**job, "task": "opcheck", "scenarios": cases, "operator": operator})
    failure: str | None = reply.get("crash") or reply["failure"]
    return failure


def _callers(inference: Inference, paths: list[Path]) -> Iterator[tuple[Module, str]]:
    likely = (path for path in paths if any(sign in inference.project.text(path) for sign in _SIGNS))
    for module in filter(None, map(inference.project.module, likely)):
        for name, function in functions(module).items():
            if any(operator_key(inference, call) for call in find(function, ast.Call)):
                yield module, name


def _prepared(
    session: Session, planner: Planner, module: Module, name: str, given: Calls
) -> tuple[Job, list[Scenario]]:
    session.start()
    real = given.get((module.path, name), [])
    unit = whole_unit(planner.old.project.load(module.path), planner.new.project.load(module.path), name)
    target = planner.function(unit, module.path, name, real)
    if target is None:
        return {}, []
    job = {**target.new, "sources": target.plain_sources, "device": session.device}
    job["fake_cuda"] &= session.device == "cpu"
    recipes = session.run({**job, "task": "search", "attempts": _ATTEMPTS}).get("recipes")
    return job, [*real, *(scenarios(recipes, job["hints"]) if recipes else [])]
