"""Switches line tracing off for the verifier's own work, since Python runs several times slower under it."""

from __future__ import annotations

import contextlib
import sys
from importlib.machinery import SourceFileLoader
from typing import Any, Iterator
from unittest import mock

_paused_tracers: list[Any] = []


@contextlib.contextmanager
def paused() -> Iterator[None]:
    _paused_tracers.append(sys.gettrace())
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(_paused_tracers.pop())


@contextlib.contextmanager
def resumed() -> Iterator[None]:
    """For what may run the project's code within a pause."""
    before = sys.gettrace()
    sys.settrace(before or next(filter(None, reversed(_paused_tracers)), None))
    try:
        yield
    finally:
        sys.settrace(before)


def paused_for_libraries(project: str) -> Any:
    """A context in which a module from outside that folder is imported without tracing."""
    load = SourceFileLoader.exec_module

    def load_paused(loader: SourceFileLoader, module: Any) -> None:
        with contextlib.nullcontext() if loader.path.startswith(project) else paused():
            load(loader, module)

    return mock.patch.object(SourceFileLoader, "exec_module", load_paused)
