"""Compiles the function in default mode and with `fullgraph=True`, with a backend that counts its runs."""

from __future__ import annotations

import contextlib
import inspect
import logging
import os
import re
from typing import Any, Callable

import torch

from .failures import describe
from .observing import CALL_SECONDS, next_draws
from .snapshots import take
from .subject import Subject, full_precision, seed

_CURES = {
    "InvalidCxxCompiler": "no C++ compiler works here; install g++, or set CXX to one",
    "TritonMissing": "Triton is not installed, or has no build for this GPU; install it, or use --backend aot_eager",
    "GPUTooOldForTriton": "this GPU is too old for Triton; use --backend aot_eager",
    "Cannot find a working triton": "Triton does not work here; install it, or use --backend aot_eager",
    "Python.h": "Python's C headers are missing; install python3-dev",
    "Failed to find C compiler": "Triton needs a C compiler; install gcc, or set CC to one",
    "Dynamo is not supported": "this torch cannot compile on this version of Python",
}
_BACKEND_FAILED = re.compile(r"^BackendCompilerFailed: backend=.* raised:\n")
_ENVIRONMENT_SWITCHES = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")


class CountingBackend:
    def __init__(self, name: str) -> None:
        self.inner = torch._dynamo.lookup_backend(name)
        self.graphs = self.runs = 0

    def __call__(self, graph: Any, inputs: Any) -> Callable[..., Any]:
        compiled = self.inner(graph, inputs)
        self.graphs += 1

        def run(*arguments: Any) -> Any:
            self.runs += 1
            return compiled(*arguments)

        return run


class _BreakLog(logging.Handler):
    """Dynamo's counters miss some breaks; its log has them all."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.endswith("__graph_breaks"):
            self.messages.append(record.getMessage())


def warm_up() -> None:
    """Once in the parent process, so that no fork pays for the imports."""
    with contextlib.suppress(Exception):
        torch.compile(lambda x: x.sin() + 1, backend="aot_eager")(torch.ones(2, requires_grad=True))
        torch._dynamo.reset()
        inspect.getmodule(inspect.currentframe())  # its first search resolves the path of every module


def machine_fault(error: BaseException | None = None) -> str | None:
    """The cure, if compiling fails here whatever the code."""
    if error is None:
        switch = next((name for name in _ENVIRONMENT_SWITCHES if os.environ.get(name) == "1"), None)
        if not hasattr(torch, "_dynamo"):
            return f"torch {torch.__version__} has no torch.compile"
        return f"compiling is switched off; unset {switch}" if switch else None
    text = f"{error!r} {error} {getattr(error, 'inner_exception', '')!r}"
    return next((cure for sign, cure in _CURES.items() if sign in text), None)


def configure(backend: str) -> None:
    full_precision()
    torch._dynamo.config.suppress_errors = False
    if backend == "inductor":
        from torch._inductor import config

        config.fallback_random = True  # or its draws would differ from eager's
        config.compile_threads = 1


def probe(device: str, backend_name: str) -> str | None:
    """Why compiling fails here. The function is pointwise, since a lone matmul compiles without any toolchain."""
    if machine_fault():
        return machine_fault()
    try:
        configure(backend_name)
        backend, x = CountingBackend(backend_name), torch.linspace(0, 1, 64, device=device)
        result = torch.compile(lambda x: x.sin() * 2 + 1, backend=backend, fullgraph=True)(x)
    except Exception as error:
        return machine_fault(error) or describe(error, os.sep * 2)
    if not backend.runs:
        return "the function ran, but nothing was compiled"
    return None if torch.allclose(result, x.sin() * 2 + 1) else "the compiled function gives a wrong result"


def compile_report(subject: Subject) -> dict[str, Any]:
    fault = machine_fault()
    if fault:
        return {"unavailable": fault}
    configure(subject.job["backend"])
    torch._logging.set_logs(graph_breaks=True)
    for scenario in subject.job["scenarios"]:
        eager = _run(subject, scenario, None)
        if "error" not in eager:
            modes = {name: _run(subject, scenario, name) for name in ("fullgraph", "default")}
            return dict(modes, eager=eager)
    return {"eager": eager}


def _run(subject: Subject, scenario: dict[str, Any], mode: str | None) -> dict[str, Any]:
    record: dict[str, Any] = {"values": {}, "breaks": []}
    backend, log = CountingBackend(subject.job["backend"]), _BreakLog()
    try:
        torch._dynamo.reset()
        logging.getLogger("torch._dynamo").addHandler(log)
        with subject.guard.limited(subject.job["compile_seconds"] if mode else CALL_SECONDS):
            seed(0)
            call = subject.prepare(subject.builder(scenario["recipe"], scenario["style"]))
            compiled = subject.compile(call.function, backend=backend, fullgraph=mode == "fullgraph") if mode else None
            seed(1)
            untouched = next_draws(subject.device)
            seed(1)
            take(record["values"], "result", call(compiled))
            record["drew"] = [after != before for after, before in zip(next_draws(subject.device), untouched)]
            take(record["values"], "arguments", [call.positional, call.named])
    except BaseException as error:
        record["error"] = subject.explain(error)
        record["stopped"] = type(error).__name__ == "Stopped"
        record["unavailable"] = machine_fault(error) if mode else None
        log.messages = [_BACKEND_FAILED.sub("", f"{type(error).__name__}: {error}")]
    finally:
        logging.getLogger("torch._dynamo").removeHandler(log)
    found = [_read_break(message, subject.project) for message in log.messages]
    record["breaks"] = [each for index, each in enumerate(found) if each not in found[:index]]
    return dict(record, graphs=backend.graphs, runs=backend.runs)


def _read_break(message: str, project: str) -> dict[str, Any]:
    places = re.findall(r'File "' + re.escape(project + os.sep) + r'([^"]+)", line (\d+)', message)
    places = places or re.findall(re.escape(project + os.sep) + r"([^\s:]+):(\d+)", message)[:1]
    lines = [line.strip() for line in message.split("\n") if line.strip()]
    explained = next((index for index, line in enumerate(lines) if line.startswith("Explanation:")), 1)
    cause = re.sub(r"^(Graph Break Reason|Reason|\w*Unsupported|UserError): *", "", lines[max(explained - 1, 0)])
    operator = re.search(
        r"unsupported operator: (\w+)\.(\w+)|(\w+)(?:::|\.)(\w+).{0,60}(?:fake impl|[Mm]eta kernel)", message
    )
    names = [each for each in operator.groups() if each] if operator else []
    path, line = places[-1] if places else (None, 0)
    return {
        "path": path and path.replace(os.sep, "/"),
        "line": int(line),
        "cause": cause[:160],
        "explanation": " ".join(lines[max(explained - 1, 0) : explained + 1]),
        "operator": "::".join(names),
    }
