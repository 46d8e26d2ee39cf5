"""The function under test, loaded and ready to be called on a recipe."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import os
import random
import sys
from typing import Any

import numpy as np
import torch

from ..inputs.building import Builder, constructor_of
from ..old_rules import numpy_calls, portable
from ..old_rules.references import References
from ..old_rules.scene import Scene
from ..protocol.failures import Failure, Place
from ..protocol.inputs import Recipe, Style
from ..protocol.jobs import (
    CheckOperator,
    Compile,
    Device,
    Folders,
    Limits,
    Observe,
    ProgramTask,
    Search,
    SearchScript,
)
from ..protocol.rehearsals import STAGING, Liberty, Staging
from ..rehearse.stage import Stage, for_the_stage
from ..sandbox import accelerator, precision, stubs
from ..sandbox.devices import FakeCuda, FunctionMode
from ..sandbox.failures import failure_of, place_of
from ..sandbox.fills import ShortFills
from ..sandbox.guard import Guard
from ..sandbox.loading import Loader
from ..sandbox.other_gpu import CudaElsewhere
from ..sandbox.tracing import TRACE

#: Inputs are built from the seed 0, and the call itself starts from this one.
CALL_SEED = 1
#: These ask which lines ran. The others get the code as it is written, which a compiler needs.
OBSERVING = (Search, SearchScript, Observe)


class Call:
    """One call, with its inputs built."""

    def __init__(self, function: Any, positional: list[Any], named: dict[str, Any], owner: Any = None) -> None:
        self.function = function
        self.positional = positional
        self.named = named
        self.owner = owner

    def __call__(self, function: Any = None) -> Any:
        return (function or self.function)(*self.positional, **self.named)


def loader_of(task: ProgramTask[Any], folders: Folders, guard: Guard) -> Loader:
    adapt = for_the_stage if task.program.rehearsal else None
    return Loader(task.program, folders.project, guard, adapt, marks=isinstance(task, OBSERVING))


class Subject:
    def __init__(self, task: ProgramTask[Any], limits: Limits, folders: Folders) -> None:
        self.program, self.conditions, self.limits = task.program, task.conditions, limits
        self.project = folders.project
        self.device = task.conditions.device
        self.guard = Guard(folders)
        self.loader = loader_of(task, folders, self.guard)
        self.cuda = self._stand_in_for_cuda() if self.conditions.maps_cuda else None
        repairs = {self.loader.absolute(path): lines for path, lines in self.program.repairs.items()}
        self.scene = Scene(lambda path: path.startswith(self.guard.project), repairs)
        #: The real one, which the code under test does not get.
        self.compile: Any = getattr(torch, "compile", None)
        self.fills = ShortFills()
        rehearsal = self.program.rehearsal
        self.stage = Stage(rehearsal, self.loader, self.program.folder) if rehearsal else None
        if self.device.is_accelerator:
            accelerator.start()
            accelerator.keep_backward_here()
        self._hold_in()
        self._patch_torch(task)
        self.module: Any = None
        if self.stage:
            self.stage.install()
            return  # each take loads the module anew
        seed(0, self.device)
        self.module = importlib.import_module(self.program.module)
        self.fills.keep_so_far()
        self.loader.add_fragment(self.module)

    def _stand_in_for_cuda(self) -> FakeCuda:
        if self.device.is_accelerator:
            return CudaElsewhere(self.project, accelerator.type_of(self.device))
        return FakeCuda(self.project, self.device is Device.SIMULATED)

    def _hold_in(self) -> None:
        folder = self.loader.absolute(self.program.folder)
        os.makedirs(folder, exist_ok=True)
        os.chdir(folder)
        self.guard.install(None if self.device.is_accelerator else self.limits.memory_bytes)
        self.loader.install()
        TRACE.install()

    def _patch_torch(self, task: ProgramTask[Any]) -> None:
        torch.save = lambda value, *_, **__: stubs.announce("torch.save", (value,), {})
        if not isinstance(task, (Compile, CheckOperator)):
            if not self.stage:
                self.guard.watch_training()
            builtins.print = lambda *values, **_: stubs.announce("print", values, {})
            make_repeatable(self.device)
        if self.conditions.jit is None:
            torch.jit.script = torch.jit.script_method = torch.jit.trace = lambda target, *_, **__: target
        if not isinstance(task, CheckOperator):
            torch.compile = self._compile_only_for_torch
        TRACE.watch_modules(isinstance(task, OBSERVING))
        if self.conditions.has_portable_draws:
            portable.install()
        elif isinstance(task, OBSERVING) and self.conditions.jit is None and not self.conditions.has_whole_fills:
            self.fills.install()
        if self.cuda is not None:
            self.cuda.install()
        if self.conditions.has_old_rules:
            numpy_calls.install(self.scene)
            if FunctionMode is not object:
                References(self.scene).install()

    def _compile_only_for_torch(self, target: Any = None, **options: Any) -> Any:
        """The code's own `torch.compile` calls do nothing: compiling is a step of its own. `torch.cond` needs it."""
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("torch._higher_order_ops."):
            return self._compile_only_for_torch if target is None else target
        return TRACE.paused()(self.compile(target, **options))

    def builder(self, recipe: Recipe, style: Style) -> Builder:
        return Builder(self.program, self.device, recipe, style)

    def prepare(self, builder: Builder) -> Call:
        call = self._rehearsed(self.stage, builder) if self.stage else self._call(builder)
        precision.use_full()  # only now, as importing the module or building the object may switch TF32 on
        return call

    def _rehearsed(self, stage: Stage, builder: Builder) -> Call:
        if not builder.call:
            staging = builder.recipe.setdefault(STAGING, Staging())
            assert isinstance(staging, Staging)
            self.module = None  # the last take's, whose networks would stay in memory
            stage.begin(staging, builder.style.seed)
            self.module = stage.load(self.program.module)
        is_script = stage.rehearsal.is_script
        call = Call(lambda: stage.run_script(self.module), [], {}) if is_script else self._call(builder)

        def to_the_end(*arguments: Any, **options: Any) -> Any:
            result = call.function(*arguments, **options)
            stage.finish()
            return result

        return Call(to_the_end, call.positional, call.named, call.owner)

    def _call(self, builder: Builder) -> Call:
        *owners, name = self.program.name.split(".")
        holder: Any = self.module
        for each in owners:
            holder = self._member(holder, each)
        if not owners:
            function = self._member(holder, name)
            return Call(function, *builder.arguments(self._with_signature(function)))
        if name.startswith("__") and not name.endswith("__"):  # Python stores a private name under its class's
            name = f"_{owners[-1].lstrip('_')}{name}"
        if name == "__init__":
            return Call(holder, *builder.arguments(constructor_of(holder)))
        if isinstance(vars(holder).get(name), (staticmethod, classmethod)):
            return Call(getattr(holder, name), *builder.arguments(getattr(holder, name)))
        owner = builder.make(self.program.receiver if self.program.receiver in builder.recipe else "self")
        if not builder.call and not self.stage:
            builder.call_earlier(owner)
        member: Any = vars(holder).get(name)
        if isinstance(member, property):
            return Call(lambda: getattr(owner, name), [], {}, owner)
        method = member.__get__(owner) if hasattr(member, "__get__") else getattr(owner, name)
        return Call(method, *builder.arguments(self._with_signature(method)), owner=owner)

    def _member(self, holder: Any, name: str) -> Any:
        if not hasattr(holder, name):
            raise NameError(f"name '{name}' is not defined")
        return getattr(holder, name)

    def _with_signature(self, function: Any) -> Any:
        """A scripted function has no signature, so one is made from its parameters' names."""
        is_scripted = type(function).__name__.startswith("Script")
        return eval(f"lambda {self.program.signature}: None") if is_scripted else function

    def failure(self, error: BaseException) -> Failure:
        return failure_of(error, self.project, self.loader.failures)

    @property
    def liberties(self) -> frozenset[Liberty]:
        return frozenset(self.stage.take.liberties if self.stage else ())

    def lines_run(self) -> frozenset[Place]:
        finished = TRACE.lines - self.stage.take.unfinished if self.stage else TRACE.lines
        return frozenset(place_of(path, line, self.project) for path, line in finished)


def is_generated_context(result: Any) -> bool:
    """Whether a `contextmanager` function gave it. Such a function runs only once it is entered."""
    return isinstance(result, contextlib._GeneratorContextManager)


def seed(number: int, device: Device) -> None:
    # `torch.manual_seed` goes through every kind of device, which outlasts most calls under test.
    getattr(torch, "default_generator", torch).manual_seed(number)
    if device.is_accelerator:
        accelerator.seed(number)
    np.random.seed(number)
    random.seed(number)


def make_repeatable(device: Device) -> None:
    if not device.is_accelerator:
        # Also fills uninitialised memory with NaN, which would otherwise differ from run to run.
        with contextlib.suppress(AttributeError, TypeError):
            torch._C._set_deterministic_algorithms(True, warn_only=True)
    else:
        torch.use_deterministic_algorithms(True, warn_only=True)
