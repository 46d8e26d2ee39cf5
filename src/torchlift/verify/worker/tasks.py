"""The jobs that a worker takes."""

from __future__ import annotations

import contextlib
import platform
import time
from typing import Any

import torch

from . import compiling, operators
from .observing import observe
from .search import Search
from .subject import Subject

torch.set_num_threads(1)  # thread pools do not survive a fork, and sums must not depend on the core count
_warmed: set[str] = set()


def prepare(job: dict[str, Any]) -> None:
    """Runs before the fork. It must not start CUDA, which a fork could not use."""
    if "autograd" not in _warmed:
        _warmed.add("autograd")
        with contextlib.suppress(Exception):  # torch imports these late, in the middle of a call
            __import__("torch._dynamo")
            __import__("torch.fx.experimental.symbolic_shapes")
    if job["task"] == "compile" and job["device"] == "cpu" and not torch.version.cuda and "compile" not in _warmed:
        _warmed.add("compile")
        compiling.warm_up()


def run(job: dict[str, Any]) -> dict[str, Any]:
    if job["task"] == "describe":
        return _describe()
    if job["task"] == "probe":
        return {"failure": compiling.probe(job["device"], job["backend"])}
    try:
        subject = Subject(job)
    except SyntaxError as error:
        return {"crash": f"Python {platform.python_version()} cannot read it: {error.msg} (line {error.lineno})"}
    if job["task"] == "search":
        return Search(subject).run()
    if job["task"] == "compile":
        return compiling.compile_report(subject)
    if job["task"] == "operators":
        return operators.describe_operators(subject)
    if job["task"] == "opcheck":
        return operators.check_operator(subject)
    records, deadline = [], time.process_time() + job["record_seconds"]
    for scenario in job["scenarios"]:
        is_due = scenario.get("required") or time.process_time() < deadline
        records.append(observe(subject, scenario) if is_due else {"error": "out of time"})
    return {"records": records}


def _describe() -> dict[str, Any]:
    gpu, why_not = None, "this torch was built without CUDA" if not torch.version.cuda else "torch finds no CUDA device"
    if torch.cuda.is_available():
        try:
            torch.ones(1, device="cuda").add_(1).item()
            gpu = torch.cuda.get_device_name()
        except Exception as error:
            why_not = str(error).strip().split("\n")[0]
    backends = torch._dynamo.list_backends(exclude_tags=()) if hasattr(torch, "_dynamo") else []
    versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
    return dict(versions, gpu=gpu, no_gpu=why_not, backends=backends)
