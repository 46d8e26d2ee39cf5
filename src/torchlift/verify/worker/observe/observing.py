"""Calls the function in one scenario, and records all that the call did."""

from __future__ import annotations

import contextlib
import random
import time
from dataclasses import replace
from typing import Any, Callable

import numpy as np
import torch

from ..inputs.building import Builder
from ..protocol.inputs import Scenario
from ..protocol.jobs import Device, Jit
from ..protocol.replies import Generator, Observation, Record
from ..protocol.snapshots import Literal, Part, Snapshot, Where
from ..sandbox import accelerator, stubs
from ..sandbox.devices import is_tagged, tag, unwatched
from ..sandbox.tracing import TRACE
from .origins import Origins
from .snapshots import take
from .subject import CALL_SEED, Call, Subject, is_generated_context, seed

_MAX_CALLS_HANDED_ON = 50
_CALLS_IN_EVAL_MODE = (6, 7, 10)
_MAX_CALLS_IN_REHEARSAL = 1000
#: What a call can leave switched for the rest of the program.
_SETTINGS: dict[str, Callable[[], object]] = {
    "torch.is_grad_enabled()": torch.is_grad_enabled,
    "torch.get_default_dtype()": torch.get_default_dtype,
    "torch.is_inference_mode_enabled()": lambda: torch.is_inference_mode_enabled(),
    "torch.is_anomaly_enabled()": lambda: torch.is_anomaly_enabled(),
    "torch.is_autocast_enabled()": lambda: torch.is_autocast_enabled(),
    "torch.backends.cudnn.enabled": lambda: torch.backends.cudnn.enabled,
    "torch.backends.cudnn.benchmark": lambda: torch.backends.cudnn.benchmark,
    "torch.backends.cudnn.deterministic": lambda: torch.backends.cudnn.deterministic,
}
_rand = torch.rand  # before any stand-in takes its place
_untouched_draws: dict[Device, dict[Generator, float]] = {}


def observe(subject: Subject, scenario: Scenario, seconds: float) -> Record:
    try:
        return observation(subject, subject.builder(scenario.recipe, scenario.style), seconds)
    except BaseException as error:
        return replace(subject.failure(error), lines=subject.lines_run())


def observation(subject: Subject, builder: Builder, seconds: float) -> Observation:
    """Raises what the call raises."""
    subject.scene.used.clear()
    subject.fills.start_afresh()
    started = time.process_time()
    with subject.guard.limited(seconds), TRACE.afresh(), torch.set_grad_enabled(builder.style.tracks_grad):
        seen = _Calls(subject, builder).make()
        if subject.device.is_accelerator:
            accelerator.synchronize()
    return replace(
        seen,
        old_rules=frozenset(subject.scene.used),
        asked_for_cuda=bool(subject.cuda and subject.cuda.was_used),
        was_slow=time.process_time() - started > subject.limits.call_seconds / 4,
        liberties=subject.liberties,
        short_fills=tuple(subject.fills.sizes),
    )


class DrawWatch:
    """Seeds the generators, and then tells which of them were drawn from."""

    def __init__(self, device: Device) -> None:
        self.device = device
        if device not in _untouched_draws:
            seed(CALL_SEED, device)
            _untouched_draws[device] = self.next_draws()
        seed(CALL_SEED, device)

    def next_draws(self) -> dict[Generator, float]:
        draws = {Generator.NUMPY: float(np.random.random_sample()), Generator.PYTHON: random.random()}
        with unwatched():
            draws[Generator.TORCH_CPU] = _rand(1, dtype=torch.float64).item()
            if self.device.is_accelerator:
                draws[Generator.ACCELERATOR] = _rand(1, device=accelerator.type_of(self.device)).item()
        return draws

    def used(self, draws: dict[Generator, float]) -> frozenset[Generator]:
        return frozenset(each for each, number in draws.items() if number != _untouched_draws[self.device][each])


class _BlockRaised(Exception):
    pass


class _Calls:
    def __init__(self, subject: Subject, builder: Builder) -> None:
        self.subject, self.builder = subject, builder
        self.values: Snapshot = {}
        self.origins = Origins()
        #: The tensors, arrays and containers that a caller could reach afterwards.
        self.held: dict[Where, Any] = {}

    def make(self) -> Observation:
        with TRACE.paused():
            seed(0, self.subject.device)
            seen = self._first(self._prepared())
            if self.builder.style.calls_twice or self._tracked_outputs():
                seen = self._second_and_backward(seen)
        return seen

    def _prepared(self) -> Call:
        """Building an object is not running its methods, but a rehearsal sets its stage by what it sees run."""
        with TRACE.resumed() if self.subject.stage else contextlib.nullcontext():
            call = self.subject.prepare(self.builder)
        if not self.builder.call:
            TRACE.lines.clear()
        return call

    def _first(self, call: Call) -> Observation:
        handed_to: list[str] = []

        def listen(name: str, arguments: Any, options: Any) -> None:
            handed_to.append(name)
            if len(handed_to) <= (_MAX_CALLS_IN_REHEARSAL if self.subject.stage else _MAX_CALLS_HANDED_ON):
                with TRACE.paused():
                    take(self.values, Where(Part.HANDED_ON, name, call=len(handed_to)), [*arguments, *options.values()])

        self.origins.note_before(self._reachable(call))
        watch = DrawWatch(self.subject.device)
        TRACE.modules_called.clear()
        stubs.listeners.append(listen)
        try:
            self._take_result(call, Where(Part.RESULT), self.held)
        finally:
            stubs.listeners.remove(listen)
        draws = watch.next_draws()
        for where, value in self._reachable(call).items():
            take(self.values, where, value, self.held)
        self.origins.relate(self.values, self.held)
        for name, read in _SETTINGS.items():
            with contextlib.suppress(AttributeError):  # an old torch has fewer
                self.values[Where(Part.SETTING, name)] = Literal(str(read()))
        called = frozenset(where for key, where in self.origins.layers.items() if key in TRACE.modules_called)
        lines = self.subject.lines_run()
        return Observation(self.values, lines, next_draws=draws, drew=watch.used(draws), layers_called=called)

    def _take_result(self, call: Call, where: Where, held: dict[Where, Any] | None = None) -> None:
        with TRACE.resumed():
            result = self._result(call)
        take(self.values, where, result, held)

    def _result(self, call: Call) -> Any:
        """A context is entered. Its block raises in some scenarios, since it must tidy up then too."""
        with _autocast(self.subject.device) if self.builder.style.in_autocast else contextlib.nullcontext():
            result = _run(self.subject, call)
        if not is_generated_context(result):
            return result
        with contextlib.suppress(_BlockRaised), result as entered:
            inside = [*self._reachable(call).values(), torch.is_grad_enabled()]
            take(self.values, Where(Part.IN_BLOCK, call=self.builder.call), inside)
            if self.builder.style.has_grad:
                raise _BlockRaised
        return entered

    def _tracked_outputs(self) -> list[Any]:
        tensors = (each for where, each in self.held.items() if where.part is not Part.GLOBAL)
        with unwatched():
            return [each for each in tensors if getattr(each, "grad_fn", None) is not None and each.is_floating_point()]

    def _second_and_backward(self, seen: Observation) -> Observation:
        """A second call shows state that the first left behind, and any that the first call's graph still needs."""
        try:
            call = self._second()
            gradients = self._gradients() if self._tracked_outputs() else None
            for where, value in self._reachable(call).items() if self.builder.style.calls_twice else ():
                take(self.values, Where(Part.AFTER_SECOND, where.name or "self"), value)
            self._later()
        except Exception as error:
            return replace(seen, backward_failure=self.subject.failure(error))
        return replace(seen, gradients=gradients, lines=self.subject.lines_run())

    def _second(self) -> Call:
        self.builder.call = 1
        call = self._prepared()
        results: dict[Where, Any] = {}
        self.origins.note_before(self._reachable(call))
        self._take_result(call, Where(Part.SECOND_RESULT), results)
        self.origins.relate(self.values, results)
        self.held.update(results)
        return call

    def _later(self) -> None:
        last = 2 + self.builder.style.later_calls
        for number in range(3, last + 1):
            self.builder.call = number - 1
            self.builder.train_a_little()
            call = self._prepared()
            if isinstance(call.owner, torch.nn.Module):
                call.owner.train(number not in _CALLS_IN_EVAL_MODE)
            self._take_result(call, Where(Part.LATER, "result", call=number))
            for where, value in self._reachable(call).items() if number == last else ():
                take(self.values, Where(Part.LATER, where.name or "self", call=number), value)

    def _gradients(self) -> Snapshot:
        gradients: Snapshot = {}
        tracked = self._tracked_outputs()
        for leaf in self.builder.leaves.values():
            leaf.grad = None
        upstream = [upstream_for(each, number) for number, each in enumerate(tracked)]
        with TRACE.resumed():
            torch.autograd.backward(tracked, upstream)
        for where, leaf in self.builder.leaves.items():
            take(gradients, where, leaf.grad)
        return gradients

    def _reachable(self, call: Call) -> dict[Where, Any]:
        arguments = enumerate([*call.positional, *call.named.values()], 1)
        found = {Where(Part.ARGUMENT, str(position)): value for position, value in arguments}
        if call.owner is not None:
            found[Where(Part.SELF)] = call.owner
        for name in self.subject.program.watched_globals:
            found[Where(Part.GLOBAL, name)] = getattr(self.subject.module, name, None)
        return found


def _autocast(device: Device) -> Any:
    return torch.autocast(accelerator.type_of(device) if device.is_accelerator else "cpu")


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


def upstream_for(output: Any, number: int) -> Any:
    """Other weights for each output, so that two which swapped their gradients do not cancel out."""
    weights = np.cos(np.arange(output.numel()) * 1.7 + 0.5 + number % 7 / 10).astype("float32")
    with unwatched():
        upstream = torch.zeros_like(output).copy_(torch.from_numpy(weights).view(output.shape))
    return tag(upstream) if is_tagged(output) else upstream
