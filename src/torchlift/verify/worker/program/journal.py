"""Tells the main process what happens, in the project's own places."""

from __future__ import annotations

import contextlib
import itertools
import linecache
import os
import re
import sys
from types import CodeType, FrameType

from ..protocol import wire
from ..protocol.programs import Happening, Spot, WatcherSettings
from ..protocol.speed import Measurement

#: What IPython calls the code of a cell.
_CELL = re.compile(r"<ipython-input-|.*[/\\]ipykernel_\d+[/\\]")


class Journal:
    def __init__(self, settings: WatcherSettings) -> None:
        self.settings = settings
        self._names: dict[str, str | None] = {}
        self._said: set[Happening | Measurement] = set()

    def say(self, happening: Happening | Measurement) -> None:
        """At once, since the command may be stopped at any moment."""
        path = os.path.join(self.settings.folder, f"{os.getpid()}.journal")
        with contextlib.suppress(OSError), open(path, "ab") as file:
            wire.send(file, happening)

    def say_once(self, happening: Happening | Measurement) -> None:
        if happening not in self._said:
            self._said.add(happening)
            self.say(happening)

    def name_of(self, path: str) -> str | None:
        """From the project's root. Empty for a notebook's cell, and None for what is not the project's."""
        if path not in self._names:
            full, roots = os.path.abspath(path), (root + os.sep for root in self.settings.roots)
            names = (full[len(root) :].replace(os.sep, "/") for root in roots if full.startswith(root))
            own = next((name for name in names if name in self.settings.files), None)
            self._names[path] = "" if _CELL.match(path) else own
        return self._names[path]

    def is_project(self, path: str) -> bool:
        return self.name_of(path) is not None

    def spot(self, code: CodeType, instruction: int, line: int) -> Spot:
        """For the project's code."""
        name, extent = self.name_of(code.co_filename) or "", None
        if hasattr(code, "co_positions"):
            first, last, start, end = next(itertools.islice(code.co_positions(), instruction // 2, None))
            if first and last and start is not None and end is not None:
                line, extent = first, (start, last, end)
        return Spot(name, line, extent, "" if name else "".join(linecache.getlines(code.co_filename)))

    def here(self) -> Spot | None:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and not self.is_project(frame.f_code.co_filename):
            frame = frame.f_back
        return self.spot(frame.f_code, frame.f_lasti, frame.f_lineno) if frame else None
