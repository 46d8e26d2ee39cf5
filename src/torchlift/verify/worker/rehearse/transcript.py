"""Announces what a rehearsal prints and logs, and how it trains, so that all of that is compared."""

from __future__ import annotations

import builtins
import io
import logging
import re
import sys
import time
from typing import Any, Callable

import torch

from ..protocol.rehearsals import Liberty
from ..sandbox import stubs
from ..sandbox.devices import unwatched
from .take import Current

_DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")
_MAX_PIECES = 400
#: Adam divides a gradient by its size, so rounding noise would become a full step, and any reordered sum would differ.
_LEAST_EPS = 1e-3
_CLOCKS = ("time", "perf_counter", "monotonic")
_EPOCH = 1_500_000_000.0


def install(current: Current, project: str) -> None:
    builtins.print = lambda *values, **_: stubs.announce("print", [_comparable(each) for each in values], {})
    sys.stdout = _Output(project)
    setattr(logging.Logger, "handle", lambda _, record: announce_text("logging", record.getMessage()))  # noqa: B010
    for name in _CLOCKS:
        setattr(time, name, _clock(current, project, getattr(time, name)))
    _watch_backward(current)
    _watch_optimisers(current)


def announce_text(name: str, text: str) -> None:
    stubs.announce(name, (_comparable(text),), {})


def announce_weights(current: Current) -> None:
    """A model may be a local of `main`, which nothing else would show."""
    for optimiser in current.take.optimisers:
        stubs.announce(type(optimiser).__name__, optimiser.param_groups, {})


def _comparable(value: Any) -> Any:
    """The decimals in a text are compared as numbers, since their last digit may round either way."""
    pieces = _DECIMAL.split(value, _MAX_PIECES) if isinstance(value, str) else []
    return [float(each) if index % 2 else each for index, each in enumerate(pieces)] if pieces[1:] else value


class _Output(io.StringIO):
    def __init__(self, project: str) -> None:
        super().__init__()
        self.project = project

    def write(self, text: str) -> int:
        if sys._getframe(1).f_code.co_filename.startswith(self.project):
            announce_text("sys.stdout.write", text)
        return len(text)


def _clock(current: Current, project: str, real: Callable[[], float]) -> Callable[[], float]:
    """For the project it gains a second with each reading, so that printed times agree."""

    def read() -> float:
        if not sys._getframe(1).f_code.co_filename.startswith(project):
            return real()
        current.take.clock_readings += 1
        return _EPOCH + current.take.clock_readings

    return read


def _watch_backward(current: Current) -> None:
    backward = torch.autograd.backward

    def counted(tensors: Any, *arguments: Any, **options: Any) -> Any:
        current.take.backward_passes += 1
        losses = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
        stubs.announce("backward", losses, {})
        with unwatched():
            current.take.has_diverged |= not all(torch.isfinite(each.detach()).all() for each in losses)
        return backward(losses, *arguments, **options)

    torch.autograd.backward = counted


def _watch_optimisers(current: Current) -> None:
    hooks = sys.modules["torch.optim.optimizer"]
    if not hasattr(hooks, "register_optimizer_step_pre_hook"):
        return
    real: dict[int, float] = {}

    def before(optimiser: Any, *_: Any) -> None:
        if optimiser not in current.take.optimisers:
            current.take.optimisers.append(optimiser)
        for group in optimiser.param_groups:
            if isinstance(group.get("eps"), float) and group["eps"] < _LEAST_EPS:
                current.take.liberties.add(Liberty.STEPS_DAMPED)
                real[id(group)], group["eps"] = group["eps"], _LEAST_EPS

    def after(optimiser: Any, *_: Any) -> None:
        for group in optimiser.param_groups:
            if id(group) in real:
                group["eps"] = real.pop(id(group))

    hooks.register_optimizer_step_pre_hook(before)
    hooks.register_optimizer_step_post_hook(after)
