"""Finds the custom operators that have no fake kernel, and checks the kernels that were written for them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.infer.custom_operators import operator_key
from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.project.observations import Operator
from torchlift.analysis.syntax.tree import find
from torchlift.verify.changes.naming import path_from_worker
from torchlift.verify.changes.units import functions
from torchlift.verify.inputs.recordings import RecordedCalls
from torchlift.verify.inputs.targets import Planner
from torchlift.verify.judge.verdicts import CompileReason, FunctionKey
from torchlift.verify.preparing import prepare
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.failures import Failure, Place
from torchlift.verify.worker.protocol.jobs import CheckOperator, DescribeOperators
from torchlift.verify.worker.protocol.replies import Opcheck, SeenOperator

_SIGNS = ("ops", "custom_op", "torch_")


@dataclass(frozen=True)
class StillNotCompiled:
    function: str
    reason: CompileReason | None


KernelFault = Opcheck | StillNotCompiled | Failure


def find_operators(
    session: Session, planner: Planner, paths: list[Path], calls: RecordedCalls
) -> dict[str, list[Operator]]:
    """Runs each function that calls into an extension. By the name that `operator_key` gives the call."""
    found: dict[str, list[Operator]] = {}
    for caller in _callers(planner.old, paths):
        for seen in _operators_in(session, planner, caller, calls):
            for key in _keys_at(planner.old, seen.place):
                known = found.setdefault(key, [])
                if all(other.name != seen.name for other in known):
                    result = seen.body, seen.is_composite, seen.sizes, seen.dtypes
                    known.append(Operator(seen.name, seen.schema, seen.parameters, *result))
    return found


def check_kernel(
    session: Session, planner: Planner, caller: FunctionKey, operator: str, calls: RecordedCalls
) -> KernelFault | None:
    prepared = prepare(session, planner, caller, calls)
    reply = session.run(CheckOperator(*prepared, operator)) if prepared else Opcheck(was_reached=False)
    return None if reply == Opcheck(was_reached=True) else reply


def _operators_in(session: Session, planner: Planner, caller: FunctionKey, calls: RecordedCalls) -> list[SeenOperator]:
    prepared = prepare(session, planner, caller, calls)
    reply = session.run(DescribeOperators(*prepared)) if prepared else []
    return [] if isinstance(reply, Failure) else reply


def _callers(inference: Inference, paths: list[Path]) -> Iterator[FunctionKey]:
    likely = (path for path in paths if any(sign in inference.project.text(path) for sign in _SIGNS))
    for module in filter(None, map(inference.project.module, likely)):
        for name, function in functions(module).items():
            if any(operator_key(inference, call) for call in find(function, ast.Call)):
                yield module.path, name


def _keys_at(inference: Inference, place: Place) -> Iterator[str]:
    module = inference.project.module(path_from_worker(inference.project.sources.root, place.file))
    for call in module.nodes(ast.Call) if module else ():
        if call.lineno <= place.line <= (call.end_lineno or 0) and (key := operator_key(inference, call)):
            yield key
