"""Calls the function in one scenario, and records all that the call did."""

from __future__ import annotations

import random
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..inputs.building import Builder
from ..protocol.inputs import Scenario
from ..protocol.jobs import Device, Jit
from ..protocol.replies import Generator, Observation, Record
from ..protocol.snapshots import Part, Snapshot, Where
from ..sandbox import stubs
from ..sandbox.devices import is_tagged, tag
from .snapshots import take
from .subject import CALL_SECONDS, Call, Subject, seed

_MAX_CALLS_HANDED_ON = 50
_rand = torch.rand  # before any stand-in takes its place


def observe(subject: Subject, scenario: Scenario) -> Record:
    builder = subject.builder(scenario.recipe, scenario.style)
    if subject.references:
        subject.references.used.clear()
    try:
        with subject.guard.limited(CALL_SECONDS), subject.traced(), torch.enable_grad():
            seed(0)
            call = subject.prepare(builder)
            if subject.program.name.rpartition(".")[2] != "__init__":
                subject.executed.clear()  # building the object is not running the method
            outputs: list[Any] = []
            seen = _first_call(subject, call, outputs)
            if any(each.requires_grad and each.grad_fn is not None for each in outputs):
                seen = _with_gradients(subject, builder, outputs, seen)
    except BaseException as error:
        return subject.failure(error)
    old_rules = frozenset(subject.references.used if subject.references else ())
    return replace(seen, old_rules=old_rules, asked_for_cuda=bool(subject.cuda and subject.cuda.was_used))


class DrawWatch:
    """Seeds the generators, and then tells which of them were drawn from."""

    def __init__(self, device: Device) -> None:
        self.device = device
        seed(1)
        self._untouched = self.next_draws()
        seed(1)

    def next_draws(self) -> dict[Generator, float]:
        draws = {
            Generator.TORCH_CPU: _rand(1, dtype=torch.float64).item(),
            Generator.NUMPY: float(np.random.random_sample()),
            Generator.PYTHON: random.random(),
        }
        if self.device is Device.CUDA:
            draws[Generator.CUDA] = _rand(1, device="cuda").item()
        return draws

    def used(self, draws: dict[Generator, float]) -> frozenset[Generator]:
        return frozenset(generator for generator, number in draws.items() if number != self._untouched[generator])


def _first_call(subject: Subject, call: Call, outputs: list[Any]) -> Observation:
    """`outputs` collects the tensors that a caller could reach afterwards."""
    values: Snapshot = {}
    handed_to: list[str] = []

    def listen(name: str, arguments: Any, options: Any) -> None:
        handed_to.append(name)
        if len(handed_to) <= _MAX_CALLS_HANDED_ON:
            take(values, Where(Part.HANDED_ON, name, call=len(handed_to)), [*arguments, *options.values()])

    watch = DrawWatch(subject.device)
    stubs.listeners.append(listen)
    try:
        take(values, Where(Part.RESULT), _run(subject, call), outputs)
    finally:
        stubs.listeners.remove(listen)
    draws = watch.next_draws()
    for position, value in enumerate([*call.positional, *call.named.values()], 1):
        take(values, Where(Part.ARGUMENT, str(position)), value, outputs)
    if call.owner is not None:
        take(values, Where(Part.SELF), call.owner, outputs)
    for name in subject.program.watched_globals:
        take(values, Where(Part.GLOBAL, name), getattr(subject.module, name, None))
    return Observation(values, subject.lines_run(), next_draws=draws, drew=watch.used(draws))


def _run(subject: Subject, call: Call) -> Any:
    jit = subject.conditions.jit
    if jit not in (Jit.SCRIPT, Jit.TRACE):
        return call()
    target = call.owner if call.owner is not None else call.function
    state = torch.get_rng_state()
    if jit is Jit.SCRIPT:
        scripted = torch.jit.script(target)
    else:
        scripted = torch.jit.trace(target, tuple(call.positional), check_trace=False)
    torch.set_rng_state(state)
    return call(scripted)


def _with_gradients(subject: Subject, builder: Builder, outputs: list[Any], seen: Observation) -> Observation:
    """A second call before the backward pass shows state that the first call's graph still needs."""
    gradients: Snapshot = {}
    try:
        builder.call = 1
        take(seen.values, Where(Part.SECOND_RESULT), _run(subject, subject.prepare(builder)), outputs)
        tracked = [each for each in outputs if each.grad_fn is not None and each.is_floating_point()]
        for leaf in builder.leaves.values():
            leaf.grad = None
        torch.autograd.backward(tracked, [_upstream(each) for each in tracked])
        for where, leaf in builder.leaves.items():
            take(gradients, where, torch.zeros_like(leaf) if leaf.grad is None else leaf.grad)
    except Exception as error:
        return replace(seen, backward_failure=subject.failure(error))
    return replace(seen, gradients=gradients, lines=subject.lines_run() if gradients else seen.lines)


def _upstream(output: Any) -> Any:
    weights = np.cos(np.arange(output.numel()) * 1.7 + 0.5).astype("float32")
    upstream = torch.zeros_like(output).copy_(torch.from_numpy(weights).view(output.shape))
    return tag(upstream) if is_tagged(output) else upstream
