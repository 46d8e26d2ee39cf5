"""Takes the place of `torch.compile`, and reports what Dynamo makes of each step."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import Any, Callable

import torch
import torch._dynamo

from ..compile.backend import CountingBackend, compute_as_eager, machine_fault
from ..compile.breaks import DynamoLog
from ..program.journal import Journal
from ..program.steps import Steps
from ..protocol.failures import Place
from ..protocol.programs import Signal
from ..protocol.replies import Break, Recompile
from ..protocol.speed import TURN_FILE, GraphMade, NotRepeatable, Purpose, SpeedSettings, StepDone
from .repeating import RecordedStep, clock


class _ReportingBackend(CountingBackend):
    def __init__(self, name: str, meter: StepMeter) -> None:
        super().__init__(name)
        self.meter = meter

    def __call__(self, graph: Any, inputs: Any, **options: Any) -> Callable[..., Any]:
        journal, earlier, started = self.meter.journal, self.graphs, time.perf_counter()
        try:
            compiled = super().__call__(graph, inputs, **options)
        except Exception as error:
            fault = machine_fault(error)
            if fault:
                journal.say(fault)
            raise
        reason = graph.compile_subgraph_reason
        frames = [each for each in reason.user_stack if reason.graph_break and journal.name_of(each.filename)]
        end = Place(journal.name_of(frames[-1].filename) or "", frames[-1].lineno) if frames else None
        if self.graphs > earlier and not self.meter.is_repeating:
            journal.say(GraphMade(self.meter.count, time.perf_counter() - started, end, self.meter.recompiling))
        self.meter.recompiling = None
        return compiled


class StepMeter(Steps):
    def __init__(self, journal: Journal, settings: SpeedSettings) -> None:
        super().__init__(journal)
        self.settings, self.backend = settings, _ReportingBackend(settings.backend, self)
        #: Why the function that is now being compiled is compiled again.
        self.recompiling: Recompile | None = None
        self.is_repeating = False
        self._step = RecordedStep()
        self._is_in_call = False
        self._patches = contextlib.ExitStack()

    def install(self) -> None:
        super().install()
        compute_as_eager(self.settings.backend)
        self._patches.enter_context(DynamoLog(self.journal.settings.roots[0], self._on_log))
        if self.settings.purpose is Purpose.RUN_EAGERLY:
            torch.compiler.set_stance("force_eager")
        compile_ = torch.compile

        @functools.wraps(compile_)
        def compiled(target: Any = None, **options: Any) -> Any:
            if target is None:
                return functools.partial(compiled, **options)
            if self.settings.backend != "inductor":
                options = {name: value for name, value in options.items() if name not in ("mode", "options")}
            result = compile_(target, **{**options, "backend": self.backend})
            if not isinstance(result, torch.nn.Module):
                return self._recording(result)
            result.forward = self._recording(result.forward)
            return result

        torch.compile = compiled

    def _recording(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            if self._is_in_call:
                return function(*arguments, **options)
            self._is_in_call = True
            try:
                return self._step.record(function, arguments, options)
            finally:
                self._is_in_call = False

        torch._dynamo.eval_frame.skip_code(call.__code__)  # type: ignore[attr-defined]
        return call

    def _on_log(self, found: Break | Recompile) -> None:
        if isinstance(found, Recompile):
            self.recompiling = found
        if not self.is_repeating:
            self.journal.say(found)

    def _outermost(self, activity: str, real: Any, watch: Callable[..., Any]) -> Callable[..., Any]:
        """A program may compile its backward pass too, and Dynamo must not trace our part of that."""
        untraced: Callable[..., Any] = torch.compiler.disable(super()._outermost(activity, real, watch))
        return untraced

    def _is_ignored(self) -> bool:
        """Compiling runs backward passes of its own."""
        return self.is_repeating or torch._guards.TracingContext.try_get() is not None

    def _update(self, run: Callable[[], Any], given: Any) -> Any:
        self._step.optimisers.append(given[0][0])
        return super()._update(run, given)

    def _step_done(self) -> None:
        super()._step_done()
        seconds = clock() - self._step.started if self._step.started else 0.0
        self.journal.say(StepDone(seconds, self.backend.operators_run, self._step.device))
        self.backend.operators_run = 0
        if self.count != self.journal.settings.steps:
            self._step = RecordedStep()
        elif self.settings.purpose is Purpose.TIME:
            self._take_turns()
        else:
            self._stop()

    def _take_turns(self) -> None:
        """Until the process is ended."""
        self.is_repeating = self._is_in_call = True
        self.journal.say(Signal.ENOUGH)
        turn = 0
        while True:
            while not os.path.exists(os.path.join(self.journal.settings.folder, TURN_FILE.format(turn))):
                time.sleep(0.02)
            try:
                self.journal.say(self._step.lap())
            except Exception as error:
                self.journal.say(NotRepeatable(f"{type(error).__name__}: {error}".split("\n")[0][:200]))
            turn += 1
