"""Repeats one training step, to time it: its compiled calls, their backward pass and the optimisers' updates."""

from __future__ import annotations

import contextlib
import statistics
import time
from dataclasses import dataclass, field
from typing import Any, Callable

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ..protocol.speed import Lap
from ..sandbox import accelerator

#: A round repeats a short step until it has taken this long.
_LAP_SECONDS = 0.1


@dataclass
class _Call:
    function: Callable[..., Any]
    #: Copies of the arguments and options, which have no graph.
    given: Any
    tracks_grad: bool
    #: The device and the dtype of each autocast that was on.
    autocasts: dict[str, Any]
    #: The places, among its results, of those that a backward pass reached.
    trained: set[int] = field(default_factory=set)

    def repeat(self, given: Any) -> None:
        with contextlib.ExitStack() as modes:
            modes.enter_context(torch.set_grad_enabled(self.tracks_grad))
            for device, dtype in self.autocasts.items():
                modes.enter_context(torch.autocast(device, dtype))
            results = tree_leaves(self.function(*given[0], **given[1]))
        trained = [results[place] for place in sorted(self.trained) if results[place].requires_grad]
        if trained:
            torch.autograd.backward(trained, [torch.ones_like(each) for each in trained])


class RecordedStep:
    def __init__(self) -> None:
        self.started: float | None = None
        self.device = "cpu"
        self.optimisers: list[Any] = []
        self._calls: list[_Call] = []

    def record(self, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        self.started = self.started or clock()
        kinds = filter(None, ("cpu", accelerator.built_for()))
        autocasts = {each: torch.get_autocast_dtype(each) for each in kinds if torch.is_autocast_enabled(each)}
        call = _Call(function, _copied((arguments, options)), torch.is_grad_enabled(), autocasts)
        self._calls.append(call)
        result = function(*arguments, **options)
        for place, each in enumerate(tree_leaves(result)):
            if isinstance(each, torch.Tensor) and each.grad_fn is not None:
                each.register_hook(lambda gradient, place=place: _note(call.trained, place, gradient))
                self.device = accelerator.name_of(each.device)
        return result

    def lap(self) -> Lap:
        if not self._calls:
            raise LookupError("the last step made no compiled call")
        for group in (group for each in self.optimisers for group in each.param_groups):
            group["lr"] = group["lr"] * 0  # the same work, and the weights stay as they are
        with torch.compiler.set_stance("force_eager"):
            eager = self._seconds()
        return Lap(eager, self._seconds())

    def _seconds(self) -> float:
        self._repeat()  # the other version has just had the processor's caches
        times: list[float] = []
        while sum(times) < _LAP_SECONDS:
            times.append(self._repeat())
        return statistics.median(times)

    def _repeat(self) -> float:
        copies = [_copied(call.given) for call in self._calls]  # a call may write into its arguments
        started = clock()
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        for call, given in zip(self._calls, copies):
            call.repeat(given)
        for optimiser in self.optimisers:
            optimiser.step()
        return clock() - started


def _note(trained: set[int], place: int, gradient: Any) -> None:
    if gradient is not None:
        trained.add(place)


def _copied(value: Any) -> Any:
    return tree_map_only(torch.Tensor, _copy, value)


def _copy(tensor: Any) -> Any:
    if isinstance(tensor, torch.nn.Parameter):
        return tensor
    with torch.enable_grad():  # a leaf that needs a gradient could not be written to
        return tensor.detach().requires_grad_(tensor.requires_grad).clone()


def clock() -> float:
    """Once the accelerator has done what it was given."""
    if accelerator.is_started():
        accelerator.synchronize()
    return time.perf_counter()
