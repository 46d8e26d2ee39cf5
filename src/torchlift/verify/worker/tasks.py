"""The jobs that a worker takes."""

from __future__ import annotations

import contextlib
import functools
import platform
import time
from typing import Any, Callable

import torch

from .compile import compiling, operators
from .observe import spelling
from .observe.observing import observe
from .observe.search import InputSearch
from .observe.subject import OBSERVING, Subject, loader_of
from .protocol import jobs
from .protocol.failures import Cause, Failure
from .protocol.inputs import Scenario
from .protocol.replies import Machine, Record
from .sandbox import accelerator, reading
from .sandbox.failures import failure_of
from .sandbox.guard import Guard
from .sandbox.tracing import TRACE

#: One scenario may be a dozen calls.
_TIMES_THE_USUAL = 20
torch.set_num_threads(1)  # thread pools do not survive a fork, and sums must not depend on the core count


def prepare(job: jobs.Job[Any]) -> None:
    """Runs before the fork, so that no job pays for imports. It starts no accelerator, which a fork could not use."""
    _import_late_modules()
    task = job.task
    TRACE.watch_modules(isinstance(task, OBSERVING))
    if isinstance(task, jobs.ProgramTask):
        loader_of(task, job.folders, Guard(job.folders)).compile_ahead()
    # With any accelerator, Dynamo reads its generator, and autograd starts threads after which no fork may use it.
    if isinstance(task, jobs.Compile) and accelerator.built_for() is None:
        compiling.warm_up()


@functools.lru_cache(maxsize=None)
def _import_late_modules() -> None:
    with contextlib.suppress(Exception):  # torch imports these in the middle of a call
        __import__("torch._dynamo")
        __import__("torch.fx.experimental.symbolic_shapes")
    with contextlib.suppress(ImportError):
        __import__("resource")


def run(job: jobs.Job[Any]) -> object:
    _import_late_modules()
    task = job.task
    if isinstance(task, jobs.Describe):
        return _describe()
    if not task.place.is_accelerator:
        accelerator.hide()
    if isinstance(task, jobs.Probe):
        return compiling.probe(task)
    if isinstance(task, jobs.Import):
        return _import(task.statement, job.folders)
    assert isinstance(task, jobs.ProgramTask)
    try:
        subject = Subject(task, job.limits, job.folders)
    except SyntaxError as error:
        return Failure(Cause.UNREADABLE, f"{error.msg} (line {error.lineno})", python=platform.python_version())
    return _ON_SUBJECT[type(task)](subject, task)


def _observe_all(subject: Subject, task: jobs.Observe) -> list[Record]:
    records: list[Record] = []
    deadline, has_hung = time.process_time() + subject.limits.observe_seconds, False
    slowest_plain = 0.0
    for scenario in task.scenarios:
        started = time.process_time()
        is_optional = task.may_skip and not scenario.is_plain
        if has_hung or (is_optional and started >= deadline):
            record: Record = Failure(Cause.SKIPPED)
        elif is_optional:
            record = _observe_if_quick(subject, scenario, slowest_plain)
        else:
            record = observe(subject, scenario, subject.limits.call_seconds)
            slowest_plain = max(slowest_plain, time.process_time() - started)
        has_hung |= isinstance(record, Failure) and record.cause is Cause.CALL_TIME
        records.append(record)
        if subject.device.is_accelerator and not accelerator.is_usable():
            break
    return records


def _observe_if_quick(subject: Subject, scenario: Scenario, usual_seconds: float) -> Record:
    """Another number can make a network a thousand times as large, which would leave no time for the other inputs."""
    limits = subject.limits
    seconds = max(usual_seconds * _TIMES_THE_USUAL, limits.observe_seconds / 4)
    record = observe(subject, scenario, min(seconds, limits.call_seconds))
    is_too_slow = isinstance(record, Failure) and record.cause is Cause.CALL_TIME
    return Failure(Cause.SKIPPED) if is_too_slow else record


_ON_SUBJECT: dict[type, Callable[[Subject, Any], object]] = {
    jobs.Search: lambda subject, task: InputSearch(subject, task.attempts, task.dead_end).recipes(),
    jobs.SearchScript: lambda subject, task: InputSearch(subject, task.attempts).takes(),
    jobs.Observe: _observe_all,
    jobs.Spell: spelling.spell,
    jobs.Paste: spelling.paste,
    jobs.Compile: compiling.compile_report,
    jobs.DescribeOperators: operators.describe_operators,
    jobs.CheckOperator: operators.check_operator,
}


def _import(statement: str, folders: jobs.Folders) -> bool | Failure:
    try:
        exec(statement, {})
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
            return Failure(Cause.NOT_INSTALLED, error.name)
        return failure_of(error, folders.project)
    return True


def _describe() -> Machine:
    reading.note_interpreter()
    found, fault = None, ""
    try:
        found = accelerator.describe()
    except Exception as error:
        fault = str(error).strip().split("\n")[0]
    backends = tuple(torch._dynamo.list_backends(exclude_tags=())) if hasattr(torch, "_dynamo") else ()
    return Machine(platform.python_version(), str(torch.__version__), backends, accelerator.built_for(), found, fault)
