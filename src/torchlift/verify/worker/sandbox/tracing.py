"""Collects what marked code reports, and which layers are called."""

from __future__ import annotations

import builtins
import contextlib
import functools
import sys
import threading
from typing import Any, Callable, Iterator

import torch

from . import softmaxes
from .marking import ENTERED_LAYER, GAVE, GAVE_EACH, RAN

_call_module = torch.nn.Module.__call__


class Trace:
    """There is one in a process, since marked code finds it through the builtins."""

    def __init__(self) -> None:
        #: The lines that ran, by file. A marked expression counts as a negative line.
        self.lines: set[tuple[str, int]] = set()
        self.layers_entered = 0
        #: By `id`, those that were called in the way that runs their hooks.
        self.modules_called: set[int] = set()
        #: Told the name of a watched function, and what it gave.
        self.on_result: Callable[[str, Any], None] = lambda *_: None
        self._is_on = False

    def install(self) -> None:
        hooks = {ENTERED_LAYER: self._enter_layer, GAVE: self._gave, GAVE_EACH: self._gave_each}
        vars(builtins).update(hooks, __reached__=self._reached)
        self._switch(False)

    def watch_modules(self, is_wanted: bool) -> None:
        """A change visits every subclass, which takes longer than many a job."""
        call = _watched_call if is_wanted else _call_module
        if torch.nn.Module.__call__ is not call:
            torch.nn.Module.__call__ = call

    def note_call(self, module: Any) -> None:
        if self._is_on:
            self.modules_called.add(id(module))
            self.layers_entered += 1

    def afresh(self) -> contextlib.AbstractContextManager[None]:
        """Notes the lines that run, from none."""
        self.lines.clear()
        self.layers_entered = 0
        return self.resumed()

    def paused(self) -> Any:
        """A context or a decorator. For the verifier's own work, and for a compiler, which takes no side effects."""
        return self._switched(False)

    def resumed(self) -> contextlib.AbstractContextManager[None]:
        return self._switched(True)

    @contextlib.contextmanager
    def trial(self) -> Iterator[Callable[[], None]]:
        """Gives something to call if the lines that run in the block are not to count."""
        before, discarded = set(self.lines), threading.Event()
        try:
            yield discarded.set
        finally:
            if discarded.is_set():
                self.lines &= before

    @contextlib.contextmanager
    def _switched(self, is_on: bool) -> Iterator[None]:
        was_on = self._is_on
        self._switch(is_on)
        try:
            yield
        finally:
            self._switch(was_on)

    def _switch(self, is_on: bool) -> None:
        self._is_on = is_on
        vars(builtins)[RAN] = self.lines.add if is_on else _ignore

    def _reached(self, mark: int) -> None:
        if self._is_on:
            self.lines.add((sys._getframe(1).f_code.co_filename, mark))

    def _enter_layer(self) -> None:
        if self._is_on:
            self.layers_entered += 1

    def _gave(self, function: str, value: Any) -> Any:
        if self._is_on:
            self.on_result(function, value)
        return value

    def _gave_each(self, function: str, values: Any) -> Iterator[Any]:
        return (self._gave(function, each) for each in values)


@functools.wraps(_call_module)
def _watched_call(*arguments: Any, **options: Any) -> Any:
    TRACE.note_call(arguments[0])
    if softmaxes.states_no_dimension(arguments[0]):
        softmaxes.note_call(*arguments, *options.values())
    return _call_module(*arguments, **options)


def _ignore(place: tuple[str, int]) -> None:
    pass


TRACE = Trace()
