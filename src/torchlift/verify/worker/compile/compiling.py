"""Compiles the function in default mode and with `fullgraph=True`, with a backend that counts its runs."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import re
from functools import lru_cache, partial
from typing import Any, Callable

import torch

from ..observe.observing import DrawWatch
from ..observe.snapshots import take
from ..observe.subject import Subject, make_repeatable, seed
from ..protocol.failures import Failure
from ..protocol.inputs import Scenario
from ..protocol.jobs import Compile, Probe
from ..protocol.replies import (
    Break,
    CompiledRun,
    CompileReport,
    Mode,
    Observation,
    Probed,
    Recompile,
    Record,
    Unavailable,
)
from ..protocol.snapshots import Part, Snapshot, Where
from ..sandbox import accelerator, precision
from ..sandbox.failures import failure_of
from ..sandbox.guard import Stopped
from .backend import CountingBackend, compute_as_eager, machine_fault, switched_off
from .breaks import DynamoLog, read_break
from .gradients import GradientCheck

_BACKEND_FAILED = re.compile(r"^BackendCompilerFailed: backend=.* raised:\n")
#: A counter recompiles in each call. State that the first call sets up recompiles only in the second.
_CALLS = 3
#: These backends run the kernels that eager code runs.
_SAME_KERNELS = ("eager", "aot_eager")


@lru_cache(maxsize=None)
def warm_up() -> None:
    """Once in the parent process, so that no fork pays for the imports."""
    with contextlib.suppress(Exception):
        torch.compile(lambda x: x.sin() + 1, backend="aot_eager")(torch.ones(2, requires_grad=True))
        torch._dynamo.reset()
        inspect.getmodule(inspect.currentframe())  # its first search resolves the path of every module


def _configure(backend: str) -> None:
    precision.use_full()
    torch._dynamo.config.suppress_errors = False
    compute_as_eager(backend)
    if backend == "inductor":
        torch._inductor.config.compile_threads = 1


def probe(task: Probe) -> Probed | Unavailable | Failure:
    """The function is pointwise, since a lone matmul compiles without any toolchain."""
    unavailable = switched_off()
    if unavailable:
        return unavailable
    try:
        _configure(task.backend)
        backend, x = CountingBackend(task.backend), torch.linspace(0, 1, 64).to(accelerator.type_of(task.device))
        result = torch.compile(lambda x: x.sin() * 2 + 1, backend=backend, fullgraph=True)(x)
    except Exception as error:
        return machine_fault(error) or failure_of(error, project=os.devnull)
    if not backend.runs:
        return Probed.NOT_COMPILED
    return Probed.WORKS if torch.allclose(result, x.sin() * 2 + 1) else Probed.WRONG


def compile_report(subject: Subject, task: Compile) -> CompileReport | Unavailable | Failure:
    unavailable = switched_off()
    if unavailable:
        return unavailable
    _configure(task.backend)
    gradients = GradientCheck(any("is_compiling()" in each for each in subject.program.sources.values()))
    for scenario, calls in itertools.product(task.scenarios, (_CALLS, 1)):
        try:
            eager = _observe(subject, scenario, calls, None, gradients, lambda: None)
        except BaseException as error:
            failure = subject.failure(error)
            continue
        half = None if task.backend in _SAME_KERNELS else _half_in(subject, scenario)
        runs = {mode: _compiled_run(subject, scenario, calls, task.backend, mode, gradients) for mode in task.modes}
        return CompileReport(eager, runs, half, _uninitialised(subject, scenario, calls, eager, runs))
    return failure


def _uninitialised(
    subject: Subject, scenario: Scenario, calls: int, eager: Observation, runs: dict[Mode, CompiledRun]
) -> frozenset[Where]:
    """Asked only where a compiled run gave other bits. On an accelerator, two eager runs may differ anyway."""
    records = (run.record for run in runs.values() if isinstance(run.record, Observation))
    if subject.device.is_accelerator or all(each.values == eager.values for each in records):
        return frozenset()
    make_repeatable(subject.device)
    with contextlib.suppress(Exception, Stopped):
        filled = _observe(subject, scenario, calls, None, GradientCheck(False), lambda: None).values
        return frozenset(where for where, leaf in filled.items() if leaf != eager.values.get(where))
    return frozenset()


def _half_in(subject: Subject, scenario: Scenario) -> str | None:
    """The result's dtype does not show it: a loss under autocast is float32."""
    seen: set[str] = set()
    with contextlib.suppress(Exception), subject.guard.limited(subject.limits.call_seconds):
        call = subject.prepare(subject.builder(scenario.recipe, scenario.style))
        with precision.HalfWatch(seen.add):
            call()
    return min(seen, default=None)  # bfloat16 is the coarser


def _observe(
    subject: Subject,
    scenario: Scenario,
    calls: int,
    compile_: Any,
    gradients: GradientCheck,
    after_call: Callable[[], None],
) -> Observation:
    """Only a module is called more than once."""
    values: Snapshot = {}
    torch._dynamo.reset()
    with subject.guard.limited(subject.limits.compile_seconds if compile_ else subject.limits.call_seconds):
        seed(0, subject.device)
        builder = subject.builder(scenario.recipe, scenario.style)
        call = subject.prepare(builder)
        function = compile_(call.function) if compile_ else call.function
        watch = DrawWatch(subject.device)
        result = call(function)
        take(values, Where(Part.RESULT), result)
        drew = watch.used(watch.next_draws())
        take(values, Where(Part.ALL_ARGUMENTS), [call.positional, call.named])
        take_gradients = gradients.take_compiled if compile_ else gradients.take_eager
        take_gradients(values, result, builder.leaves)
        after_call()
        # Code under `is_compiling()` runs nowhere else, and the state that it leaves shows only in later calls.
        for number in range(1, calls if isinstance(call.owner, torch.nn.Module) else 1):
            builder.call = number
            call = subject.prepare(builder)
            take(values, Where(Part.LATER, "result", call=number + 1), call(function))
            take(values, Where(Part.LATER, "self", ".state_dict()", number + 1), dict(call.owner.state_dict()))
            after_call()
    return Observation(values, drew=drew)


def _compiled_run(
    subject: Subject, scenario: Scenario, calls: int, backend_name: str, mode: Mode, gradients: GradientCheck
) -> CompiledRun:
    backend, unavailable = CountingBackend(backend_name), None
    compiled = partial(subject.compile, backend=backend, fullgraph=mode is Mode.FULLGRAPH)
    logged: list[Break | Recompile] = []
    #: The graphs made, and the length of the log, after each call.
    counts: list[tuple[int, int]] = []

    def count() -> None:
        counts.append((backend.graphs, len(logged)))

    try:
        with DynamoLog(subject.project, logged.append):
            record: Record = _observe(subject, scenario, calls, compiled, gradients, count)
    except BaseException as error:
        record, unavailable = subject.failure(error), machine_fault(error)
        logged[:] = [read_break(_BACKEND_FAILED.sub("", f"{type(error).__name__}: {error}"), subject.project)]
        count()
    breaks = {each.place or each: each for each in reversed(logged) if isinstance(each, Break)}
    in_last_call = logged[counts[-2][1] :] if counts[1:] else []
    recompiles = tuple(dict.fromkeys(each for each in in_last_call if isinstance(each, Recompile)))
    in_order = tuple(sorted(breaks.values(), key=logged.index))
    return CompiledRun(record, in_order, counts[0][0], backend.runs, unavailable, recompiles)
