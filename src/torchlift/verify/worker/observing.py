"""Calls the function in one scenario, and records all that the call did."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import torch

from . import stubs
from .devices import is_tagged, tag
from .failures import is_circumstance
from .inputs import Builder
from .snapshots import Snapshot, take
from .subject import Call, Subject, seed

CALL_SECONDS = 10
_rand = torch.rand  # before any stand-in takes its place


def observe(subject: Subject, scenario: dict[str, Any]) -> dict[str, Any]:
    builder = subject.builder(scenario["recipe"], scenario["style"])
    record: dict[str, Any] = {"values": {}, "gradients": None}
    if subject.references:
        subject.references.used.clear()
    try:
        with subject.guard.limited(CALL_SECONDS), subject.traced(), torch.enable_grad():
            seed(0)
            call = subject.prepare(builder)
            if subject.job["name"].rpartition(".")[2] != "__init__":
                subject.executed.clear()  # building the object is not running the method
            outputs = _first_call(subject, call, record)
            record["lines"] = subject.relative_lines()
            if any(each.requires_grad and each.grad_fn is not None for each in outputs):
                _second_call_and_backward(subject, builder, outputs, record)
                record["lines"] = subject.relative_lines() if record["gradients"] else record["lines"]
    except BaseException as error:
        record["error"] = subject.explain(error)
        record["is_circumstance"] = is_circumstance(error)
    record["references"] = sorted(subject.references.used) if subject.references else []
    record["used_cuda"] = bool(subject.cuda and subject.cuda.was_used)
    return record


def next_draws(device: str) -> tuple[float, ...]:
    on_gpu = [_rand(1, device="cuda").item()] if device == "cuda" else []
    return (_rand(1, dtype=torch.float64).item(), float(np.random.random_sample()), random.random(), *on_gpu)


def _first_call(subject: Subject, call: Call, record: dict[str, Any]) -> list[Any]:
    values: Snapshot = record["values"]
    outputs: list[Any] = []
    calls: list[str] = []

    def listen(name: str, arguments: Any, options: Any) -> None:
        calls.append(name)
        if len(calls) <= 50:
            take(values, f"the arguments of call {len(calls)} to {name}", [*arguments, *options.values()])

    seed(1)
    untouched = next_draws(subject.device)
    seed(1)
    stubs.listeners.append(listen)
    try:
        take(values, "result", _run(subject, call), outputs)
    finally:
        stubs.listeners.remove(listen)
    record["draws"] = next_draws(subject.device)
    record["drew"] = [after != before for after, before in zip(record["draws"], untouched)]
    for index, value in enumerate([*call.positional, *call.named.values()]):
        take(values, f"argument {index + 1}", value, outputs)
    if call.owner is not None:
        take(values, "self", call.owner, outputs)
    for name in subject.job["globals"]:
        take(values, f"the global {name}", getattr(subject.module, name, None))
    return outputs


def _run(subject: Subject, call: Call) -> Any:
    how = subject.job.get("jit")
    if how in ("script", "trace"):
        target = call.owner if call.owner is not None else call.function
        state = torch.get_rng_state()
        scripted = (
            torch.jit.script(target)
            if how == "script"
            else torch.jit.trace(target, tuple(call.positional), check_trace=False)
        )
        torch.set_rng_state(state)
        return call(scripted)
    return call()


def _second_call_and_backward(subject: Subject, builder: Builder, outputs: list[Any], record: dict[str, Any]) -> None:
    """A second call before the backward pass shows state that the first call's graph still needs."""
    try:
        builder.call = 1
        take(record["values"], "the result of a second call", _run(subject, subject.prepare(builder)), outputs)
        tracked = [each for each in outputs if each.grad_fn is not None and each.is_floating_point()]
        for leaf in builder.leaves.values():
            leaf.grad = None
        torch.autograd.backward(tracked, [_upstream(each) for each in tracked])
        record["gradients"] = {}
        for name, leaf in builder.leaves.items():
            # No gradient and a zero gradient train alike.
            take(
                record["gradients"],
                f"the gradient of {name}",
                torch.zeros_like(leaf) if leaf.grad is None else leaf.grad,
            )
    except Exception as error:
        record["backward_error"] = subject.explain(error)


def _upstream(output: Any) -> Any:
    weights = np.cos(np.arange(output.numel()) * 1.7 + 0.5).astype("float32")
    upstream = torch.zeros_like(output).copy_(torch.from_numpy(weights).view(output.shape))
    return tag(upstream) if is_tagged(output) else upstream
