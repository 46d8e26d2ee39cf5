"""Reports each backward pass and each optimiser step, on any version of torch."""

from __future__ import annotations

import functools
import math
import threading
from collections import Counter
from typing import Any, Callable

import torch

from ..protocol.programs import STEPS_KEPT, Backward, Counted, Signal, Update
from ..sandbox.devices import tensors_in, unwatched
from .journal import Journal

_SAMPLE_SIZE = 64
#: Of one step, since a line search or an inner loop may make very many.
_PASSES_KEPT = 50


class Steps:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.passes = 0
        #: By the optimiser's `id`.
        self.updates: Counter[int] = Counter()
        self.has_optimiser = False
        self._passes_in_step = 0
        self._is_inside: set[str] = set()

    @property
    def count(self) -> int:
        return max(self.updates.values(), default=0) if self.has_optimiser else self.passes

    def install(self) -> None:
        for name in ("backward", "grad"):
            setattr(torch.autograd, name, self._outermost("backward", getattr(torch.autograd, name), self._backward))
        construct, watched = torch.optim.Optimizer.__init__, set()

        @functools.wraps(construct)
        def constructed(optimiser: Any, *arguments: Any, **options: Any) -> None:
            construct(optimiser, *arguments, **options)
            self.has_optimiser = True
            kind = type(optimiser)
            if kind not in watched:
                watched.add(kind)
                kind.step = self._outermost("step", kind.step, self._update)

        torch.optim.Optimizer.__init__ = constructed

    def _outermost(self, activity: str, real: Any, watch: Callable[..., Any]) -> Callable[..., Any]:
        """A subclass calls its base's `step`, and a function mode calls the function again."""

        @functools.wraps(real)
        def call(*arguments: Any, **options: Any) -> Any:
            if activity in self._is_inside or self._is_ignored():
                return real(*arguments, **options)
            self._is_inside.add(activity)
            try:
                return watch(functools.partial(real, *arguments, **options), [arguments, options])
            finally:
                self._is_inside.discard(activity)

        return call

    def _is_ignored(self) -> bool:
        """Whether this pass or step is not the program's own."""
        return False

    def _backward(self, run: Callable[[], Any], given: Any) -> Any:
        limit, step = self.journal.settings.steps, self.count
        if limit is not None and step >= limit:  # only now, so that all which follows the last step has run
            self._stop()
        result = run()
        self.passes += 1
        self._passes_in_step += 1
        if step < STEPS_KEPT and self._passes_in_step <= _PASSES_KEPT:
            with unwatched():
                loss = float(next(tensors_in(given), torch.zeros(())).detach().double().mean())
            self.journal.say(Backward(step, loss, self.journal.here()))
        self._note_progress(step)
        return result

    def _update(self, run: Callable[[], Any], given: Any) -> Any:
        optimiser, step = given[0][0], self.count
        parameters = [each for group in optimiser.param_groups for each in group["params"]]
        norm = _gradient_norm(parameters) if step < STEPS_KEPT else 0.0
        result = run()
        self.updates[id(optimiser)] += 1
        if step < STEPS_KEPT:
            self.journal.say(Update(self.updates[id(optimiser)] - 1, norm, _sample(parameters)))
        self._note_progress(step)
        return result

    def _note_progress(self, earlier: int) -> None:
        if self.count != earlier:
            self._passes_in_step = 0
            self._step_done()

    def _step_done(self) -> None:
        self.journal.say(Counted(self.count))

    def _stop(self) -> None:
        self.journal.say(Signal.ENOUGH)
        threading.Event().wait()


def _gradient_norm(parameters: list[Any]) -> float:
    with unwatched():
        gradients = (each.grad.detach() for each in parameters if each.grad is not None)
        dense = (each.coalesce()._values() if each.is_sparse else each for each in gradients)
        return math.sqrt(sum(float(each.norm()) ** 2 for each in dense))


def _sample(parameters: list[Any]) -> tuple[float, ...]:
    with unwatched():
        stride = max(sum(each.numel() for each in parameters) // _SAMPLE_SIZE, 1)
        found: list[float] = []
        start = 0
        for each in parameters:
            if start < each.numel():
                found += each.detach().reshape(-1)[start::stride].double().tolist()
            start = (start - each.numel()) % stride
        return tuple(found)
