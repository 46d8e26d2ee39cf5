"""Finds the calls that make up a training step: the outermost that build the loss's graph and run no backward pass."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Callable

import numpy as np
import torch

from ..program.journal import Journal
from ..program.steps import Steps
from ..protocol.failures import Place
from ..protocol.speed import Callee, Entry, InHalf, Notice
from ..sandbox import accelerator
from ..sandbox.devices import tensors_in
from ..sandbox.precision import HalfWatch

#: With fewer operations than this, calling a graph costs more than fusing them saves.
_LEAST_NODES = 6


@dataclass
class _Call:
    frame: FrameType
    #: Autograd numbers its nodes in the order in which it makes them.
    first_node: int
    reached: set[CodeType] = field(default_factory=set)


@dataclass(frozen=True)
class _Candidate:
    nodes: range
    entry: Entry


class StepFinder(Steps):
    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        #: The calls under way that began since the last backward pass.
        self._calls: list[_Call] = []
        self._candidates: list[_Candidate] = []

    def install(self) -> None:
        super().install()
        accelerator.keep_backward_here()
        HalfWatch(lambda dtype: self.journal.say_once(InHalf(dtype))).__enter__()
        compile_, construct = torch.compile, torch.nn.Module.__init__

        def compiled(*arguments: Any, **options: Any) -> Any:
            spot = sys._getframe(1).f_code
            if self.journal.is_project(spot.co_filename) or spot.co_name == "compile":  # a library's import may too
                self.journal.say_once(Notice.COMPILES)
            return compile_(*arguments, **options)

        def constructed(*arguments: Any, **options: Any) -> None:
            sys.setprofile(self._on_event)  # no sooner, as it slows imports down
            construct(*arguments, **options)

        torch.compile, torch.nn.Module.__init__ = compiled, constructed

    def _on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call":
            self._calls.append(_Call(frame, torch.autograd._get_sequence_nr()))
        elif event == "return" and self._calls and self._calls[-1].frame is frame:
            call = self._calls.pop()
            if self.journal.is_project(frame.f_code.co_filename):
                call.reached.add(frame.f_code)
            if self._calls:
                self._calls[-1].reached |= call.reached
            nodes = range(call.first_node, torch.autograd._get_sequence_nr())
            entry = self._entry(call) if len(nodes) >= _LEAST_NODES else None
            if entry:
                outside = [each for each in self._candidates if each.nodes.start < nodes.start]
                self._candidates = [*outside, _Candidate(nodes, entry)]

    def _entry(self, call: _Call) -> Entry | None:
        """None for a call that no line of the project could compile."""
        caller, code = call.frame.f_back, call.frame.f_code
        if caller is None or not self.journal.is_project(caller.f_code.co_filename):
            return None
        variables = call.frame.f_locals
        owner = variables.get("self")
        if isinstance(owner, torch.nn.Module) and code.co_name in ("_wrapped_call_impl", "_call_impl"):
            is_torchs = type(owner).__module__.startswith("torch.")
            callee = Callee.CONTAINER if is_torchs else Callee.MODULE
            definition = self._place(getattr(owner.forward, "__code__", code))
            given = {**dict(enumerate(variables["args"])), **variables["kwargs"]}
        elif self._place(code) and not code.co_name.startswith(("<", "__init__")):
            callee, definition = Callee.FUNCTION, self._place(code)
            given = {name: variables.get(name) for name in code.co_varnames[: code.co_argcount]}
        else:
            return None
        spot = self.journal.spot(caller.f_code, caller.f_lasti, caller.f_lineno)
        integers = frozenset(key for key, value in given.items() if isinstance(value, np.integer))
        return Entry(spot, callee, definition, frozenset(filter(None, map(self._place, call.reached))), integers)

    def _place(self, code: CodeType) -> Place | None:
        name = self.journal.name_of(code.co_filename)
        return Place(name, code.co_firstlineno) if name else None

    def _backward(self, run: Callable[[], Any], given: Any) -> Any:
        numbers = _node_numbers(list(tensors_in(given)))
        for candidate in self._candidates:
            if len(numbers.intersection(candidate.nodes)) >= _LEAST_NODES:
                self.journal.say_once(candidate.entry)
        self._calls.clear()  # all of them hold this pass
        sys.setprofile(self._on_event)  # a program may make no module
        return super()._backward(run, given)

    def _step_done(self) -> None:
        super()._step_done()
        self._candidates = self._candidates[-20:]  # an output may be kept for a later pass, as a GAN's is
        if self.count == self.journal.settings.steps:
            self._stop()


def _node_numbers(losses: list[Any]) -> set[int]:
    pending = [each.grad_fn for each in losses if each.grad_fn is not None]
    seen = set(pending)
    for node in pending:
        fresh = {each for each, _ in node.next_functions if each is not None} - seen
        seen |= fresh
        pending += fresh
    return {node._sequence_nr() for node in seen}
