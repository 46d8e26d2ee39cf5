"""Judges whether a function compiled to one correct graph."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from torchlift.verify.judge.leniency import FORM, Leniency
from torchlift.verify.judge.values import contrast
from torchlift.verify.judge.verdicts import (
    Compilation,
    Compiled,
    CompileReason,
    GraphBreak,
    Graphs,
    NotCompiled,
    TooSlow,
)
from torchlift.verify.worker.protocol.failures import Cause, Failure, Place
from torchlift.verify.worker.protocol.replies import (
    Break,
    CompiledRun,
    CompileReport,
    Generator,
    Mode,
    Unavailable,
)

_WORST_FIRST = [Compiled.UNAVAILABLE, Compiled.WRONG, Compiled.BREAKS, Compiled.NOT_RUN, Compiled.ONE_GRAPH]
#: What torch says where there is none, as against what goes wrong on one.
_NO_GPU = re.compile(
    r"not compiled with (CUDA|XPU)|no NVIDIA driver|No (CUDA|HIP) GPUs|no CUDA-capable device"
    r"|is not linked with support|Cannot initialize CUDA|torch\.cuda\.\w+ not available|from the 'CUDA' backend"
)


def judge_compilation(
    report: CompileReport | Unavailable | Failure, backend: str, locate: Callable[[Place | None], tuple[Path, int]]
) -> Compilation:
    """`locate` gives the file and line of a place, and the function's own for none."""
    if isinstance(report, Unavailable):
        return Compilation(Compiled.UNAVAILABLE, report, backend)
    if isinstance(report, Failure):
        return Compilation(reason=NotCompiled.NEEDS_GPU if _asks_for_gpu(report) else report)
    default = report.modes[Mode.DEFAULT]
    raises = isinstance(default.record, Failure) and default.record.cause is not Cause.DEVICE_MEMORY
    result = Compilation(backend=backend, raises=raises, graphs=default.graphs, recompiles=default.recompiles)
    reasons = {}
    for mode, run in report.modes.items():
        result.modes[mode], reasons[mode] = _judge_run(report, run)
        if result.modes[mode] is Compiled.BREAKS:
            for cause in run.breaks or [Graphs(run.graphs)]:
                path, line = locate(cause.place if isinstance(cause, Break) else None)
                result.breaks.append(GraphBreak(path, line, cause, mode))
    worst = min(result.modes, key=lambda mode: _WORST_FIRST.index(result.modes[mode]))
    result.status, result.reason = result.modes[worst], reasons[worst]
    return result


def _asks_for_gpu(failure: Failure) -> bool:
    """torch has no class of exception for this, so its message has to do."""
    if failure.because is not None:
        return _asks_for_gpu(failure.because)
    return failure.cause is Cause.RAISED and _NO_GPU.search(failure.detail) is not None


def _judge_run(report: CompileReport, run: CompiledRun) -> tuple[Compiled, CompileReason | None]:
    eager = report.eager
    if run.unavailable:
        return Compiled.UNAVAILABLE, run.unavailable
    if isinstance(run.record, Failure):
        if run.record.cause is Cause.CALL_TIME:
            return Compiled.NOT_RUN, TooSlow(run.record)
        if run.record.cause is Cause.DEVICE_MEMORY:
            return Compiled.NOT_RUN, run.record
        return Compiled.BREAKS, run.breaks[0] if run.breaks else run.record
    # Compiled code draws NumPy's and Python's random numbers from torch's generator.
    draws_otherwise = bool(eager.drew & {Generator.NUMPY, Generator.PYTHON})
    leniency = Leniency(values=draws_otherwise, dtypes=draws_otherwise, arrays=True, traits=FORM, half=report.half)
    found = contrast(eager.values, run.record.values, leniency)
    if wrong := [each for each in found.differences if each.where not in report.uninitialised]:
        return Compiled.WRONG, wrong[0]
    if run.breaks:
        return Compiled.BREAKS, run.breaks[0]
    if run.graphs > 1:
        return Compiled.BREAKS, Graphs(run.graphs)
    if found.differences:
        return Compiled.NOT_RUN, NotCompiled.UNINITIALISED
    if not run.runs:
        return Compiled.NOT_RUN, NotCompiled.NO_TENSOR_OPERATION
    return Compiled.ONE_GRAPH, None
