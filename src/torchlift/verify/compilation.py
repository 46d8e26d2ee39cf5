"""Judges whether a function compiles to one correct graph."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from torchlift.verify.causes import explain_break
from torchlift.verify.comparison import Comparison, Leniency
from torchlift.verify.naming import path_from_worker
from torchlift.verify.replies import Job
from torchlift.verify.scenarios import Scenario
from torchlift.verify.session import Session
from torchlift.verify.verdicts import Compilation, Compiled, GraphBreak

_WORST_FIRST = [Compiled.UNAVAILABLE, Compiled.WRONG, Compiled.BREAKS, Compiled.NOT_RUN, Compiled.ONE_GRAPH]


def check_compilation(session: Session, job: Job, cases: list[Scenario], place: tuple[Path, int]) -> Compilation:
    """`place` is where the function starts, for a break that names no line."""
    with_gradients = sorted(cases[:2], key=lambda case: not case["style"].get("grad"))
    settings = {"task": "compile", "device": session.device, "backend": session.backend, "fake_cuda": False}
    reply = session.run({**job, **settings, "scenarios": with_gradients, "jit": None})
    if "unavailable" in reply:
        return Compilation(Compiled.UNAVAILABLE, reply["unavailable"], session.backend)
    failure = reply.get("crash") or reply["eager"].get("error")
    if failure:
        return Compilation(reason="it needs a GPU" if "CUDA" in failure or "NVIDIA" in failure else failure)
    result = Compilation(backend=session.backend, raises="error" in reply["default"])
    reasons = {}
    for mode in ("fullgraph", "default"):
        result.modes[mode], reasons[mode] = _judge(reply["eager"], reply[mode])
        if result.modes[mode] is Compiled.BREAKS:
            found = [_graph_break(session.root, each, mode, place) for each in reply[mode]["breaks"]]
            result.breaks += found or [GraphBreak(*place, reasons[mode], mode, is_located=False)]
            reasons[mode] = found[0].cause if found else reasons[mode]
    worst = min(result.modes, key=lambda mode: _WORST_FIRST.index(result.modes[mode]))
    result.status, result.reason = result.modes[worst], reasons[worst]
    return result


def _judge(eager: dict[str, Any], compiled: dict[str, Any]) -> tuple[Compiled, str]:
    if compiled.get("unavailable"):
        return Compiled.UNAVAILABLE, compiled["unavailable"]
    if compiled.get("stopped"):
        return Compiled.NOT_RUN, f"compiling took too long: {compiled['error']}"
    if "error" in compiled:
        return Compiled.BREAKS, compiled["error"]
    comparison = Comparison()
    # Compiled code draws NumPy's and Python's random numbers from torch's generator.
    comparison.add(
        eager["values"], compiled["values"], Leniency(values=any(eager["drew"][1:3]), dtypes=any(eager["drew"][1:3]))
    )
    if comparison.first is not None:
        return Compiled.WRONG, f"once compiled, {comparison.first}"
    if compiled["breaks"] or compiled["graphs"] > 1:
        return Compiled.BREAKS, f"it is {compiled['graphs']} graphs"
    if not compiled["runs"]:
        return Compiled.NOT_RUN, "it holds no tensor operation to compile"
    return Compiled.ONE_GRAPH, ""


def _graph_break(root: Path, found: dict[str, Any], mode: str, place: tuple[Path, int]) -> GraphBreak:
    path, line = (path_from_worker(root, found["path"]), found["line"]) if found["path"] else place
    operator = "" if found["operator"].startswith("aten") else found["operator"]
    cause, advice = explain_break(found["explanation"])
    if operator:
        cause = f"the operator {operator} has no fake kernel, so the compiler cannot tell the shape of its result"
        advice = "write one with torch.library.register_fake"
    return GraphBreak(path, line, cause or found["cause"], mode, operator, advice, bool(found["path"]))
