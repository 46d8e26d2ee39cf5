"""The function under test, loaded and ready to be called on a recipe."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import os
import random
import sys
import traceback
from types import FrameType
from typing import Any, Callable, Iterator
from unittest import mock

import numpy as np
import torch

from . import portable, stubs
from .devices import FakeCuda
from .failures import describe
from .guard import Guard
from .inputs import Builder, Recipe, constructor_of
from .loading import Loader, remember_source
from .references import References

FRAGMENT_FILE = "<fragment>"


class Call:
    """One call, with its inputs built."""

    def __init__(self, function: Any, positional: list[Any], named: dict[str, Any], owner: Any = None) -> None:
        self.function = function
        self.positional = positional
        self.named = named
        self.owner = owner

    def __call__(self, function: Any = None) -> Any:
        return (function or self.function)(*self.positional, **self.named)


class Subject:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        self.project: str = job["project"]
        self.device: str = job["device"]
        self.guard = Guard(job["scratch"], self.project, job["users_folder"])
        self.loader = Loader(job, self.guard)
        self.cuda = FakeCuda(self.project, self.device == "pretend") if job["fake_cuda"] else None
        repairs = {self.loader.absolute(path): lines for path, lines in job.get("repairs", {}).items()}
        self.references = References(self.guard, repairs) if job.get("references") else None
        #: The lines that ran, by file. A marked expression counts as a negative line.
        self.executed: set[tuple[str, int]] = set()
        self.layers_entered = 0
        self._set_up()
        self.module = importlib.import_module(job["module"])
        if "fragment" in job:
            path = self.loader.absolute(FRAGMENT_FILE)
            remember_source(path, job["fragment"])
            exec(compile(job["fragment"], path, "exec", dont_inherit=True), vars(self.module))

    def _set_up(self) -> None:
        job = self.job
        folder = self.loader.absolute(job["folder"])
        os.makedirs(folder, exist_ok=True)
        os.chdir(folder)
        self.guard.install(job["memory_bytes"] if self.device != "cuda" else None)
        self.loader.install()
        vars(builtins)["__reached__"] = lambda mark: self.executed.add((sys._getframe(1).f_code.co_filename, mark))
        torch.save = lambda value, *_, **__: stubs.announce("torch.save", (value,), {})
        if job["task"] not in ("compile", "opcheck"):
            self.guard.watch_training()
            builtins.print = lambda *values, **_: stubs.announce("print", values, {})
            _make_repeatable(self.device)
        if not job.get("jit"):
            torch.jit.script = torch.jit.script_method = torch.jit.trace = lambda target, *_, **__: target
        self.compile: Any = getattr(torch, "compile", None)
        if job["task"] != "opcheck":
            torch.compile = _uncompiled
        if job.get("portable"):
            portable.install()
        for layer in (self.cuda, self.references):
            if layer is not None:
                layer.install()
        seed(0)

    def builder(self, recipe: Recipe, style: dict[str, Any]) -> Builder:
        return Builder(self.job, recipe, style)

    def prepare(self, builder: Builder) -> Call:
        *owners, name = self.job["name"].split(".")
        holder: Any = self.module
        for each in owners:
            holder = self._member(holder, each)
        if not owners:
            function = self._member(holder, name)
            return Call(function, *builder.arguments(_python_function(function, self.job)))
        if name == "__init__":
            return Call(holder, *builder.arguments(constructor_of(holder)))
        if isinstance(vars(holder).get(name), (staticmethod, classmethod)):
            return Call(getattr(holder, name), *builder.arguments(getattr(holder, name)))
        owner = builder.make(self.job["receiver"] if self.job["receiver"] in builder.recipe else "self")
        member: Any = vars(holder).get(name)
        if isinstance(member, property):
            return Call(lambda: getattr(owner, name), [], {}, owner)
        method = member.__get__(owner) if hasattr(member, "__get__") else getattr(owner, name)
        return Call(method, *builder.arguments(_python_function(method, self.job)), owner=owner)

    def _member(self, holder: Any, name: str) -> Any:
        if not hasattr(holder, name):
            raise NameError(f"name '{name}' is not defined")
        return getattr(holder, name)

    def explain(self, error: BaseException) -> str:
        return describe(error, self.project, self.loader.failures)

    @contextlib.contextmanager
    def traced(self) -> Iterator[None]:
        def on_line(frame: FrameType, event: str, _: Any) -> Callable[..., Any]:
            if event == "line":
                self.executed.add((frame.f_code.co_filename, frame.f_lineno))
            return on_line

        def on_call(frame: FrameType, *_: Any) -> Callable[..., Any] | None:
            self.layers_entered += frame.f_code.co_name == "forward"
            return on_line if frame.f_code.co_filename.startswith(self.project + os.sep) else None

        self.executed, self.layers_entered = set(), 0
        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(None)

    def relative_lines(self) -> set[tuple[str, int]]:
        return {(path[len(self.project) + 1 :].replace(os.sep, "/"), line) for path, line in self.executed}


def seed(number: int) -> None:
    # torch formats a stack trace for each kind of device not yet started, which outlasts most calls under test.
    with mock.patch.object(traceback, "format_stack", list):
        torch.manual_seed(number)  # CUDA's generators too
    np.random.seed(number)
    random.seed(number)


def _python_function(function: Any, job: dict[str, Any]) -> Any:
    """A scripted function has no signature, so one is made from its parameters' names."""
    return eval(f"lambda {job['signature']}: None") if type(function).__name__.startswith("Script") else function


def _uncompiled(target: Any = None, **_: Any) -> Any:
    """The code's own `torch.compile` calls do nothing: compiling is a step of its own."""
    return _uncompiled if target is None else target


def _make_repeatable(device: str) -> None:
    if device == "cpu" or device == "pretend":
        # Also fills uninitialised memory with NaN, which would otherwise differ from run to run.
        with contextlib.suppress(AttributeError, TypeError):
            torch._C._set_deterministic_algorithms(True, warn_only=True)
    else:
        torch.use_deterministic_algorithms(True, warn_only=True)
        full_precision()


def full_precision() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
