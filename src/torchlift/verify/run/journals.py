"""Reads what the processes of one command report, while they run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from torchlift.verify.judge.programs import Ending, ProgramRun
from torchlift.verify.judge.training import Trace
from torchlift.verify.run.command import Command
from torchlift.verify.worker.protocol import wire
from torchlift.verify.worker.protocol.programs import (
    AskedForCuda,
    Backward,
    Counted,
    Happening,
    Needed,
    NotNeeded,
    Raised,
    Signal,
    Update,
)

T = TypeVar("T")


class Journals:
    """Those of one command: a file for each process."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.steps = 0
        self.has_enough = False
        self._happenings: dict[Path, list[Happening]] = {}
        self._read_up_to: dict[Path, int] = {}
        self._raised: list[Raised] = []

    def follow(self, command: Command, is_done: Callable[[], bool], timeout: float, timeout_once_raised: float) -> None:
        """Reads until the command ends, is done, or has said nothing for that long.

        Where one process has raised, the others often wait for it for ever.
        """
        changed = time.monotonic()
        while command.status is None and not is_done():
            time.sleep(0.05)
            if self.read():
                changed = time.monotonic()
            if time.monotonic() - changed > (timeout_once_raised if self.has_raised else timeout):
                break
        self.read()

    def read(self) -> bool:
        """Whether there was anything new."""
        is_new = False
        for path in self.folder.glob("*.journal"):
            for happening in self._unread(path):
                is_new = True
                self.has_enough |= happening is Signal.ENOUGH
                if isinstance(happening, Counted):
                    self.steps = max(self.steps, happening.steps)
                elif isinstance(happening, Raised):
                    self._raised.append(happening)
                else:
                    self._happenings.setdefault(path, []).append(happening)
        return is_new

    @property
    def has_raised(self) -> bool:
        return bool(self._raised)

    def reported(self, kind: type[T]) -> list[T]:
        """By the first process that has any, since all the ranks of a distributed run report the same."""
        for path in sorted(self._happenings, key=lambda each: int(each.stem)):
            happenings: Sequence[object] = self._happenings[path]
            if found := [each for each in happenings if isinstance(each, kind)]:
                return found
        return []

    def _unread(self, path: Path) -> Iterator[Happening]:
        with path.open("rb") as file:
            file.seek(self._read_up_to.get(path, 0))
            while (happening := wire.receive(file)) is not None:  # the last may be half written
                self._read_up_to[path] = file.tell()
                yield happening

    def add_to(self, run: ProgramRun, status: int | None, last_line: str) -> None:
        trace: Trace = []
        for path in sorted(self._happenings, key=lambda each: int(each.stem)):
            for happening in self._happenings[path]:
                if isinstance(happening, Backward | Update):
                    trace.append(replace(happening, step=run.steps + happening.step))
                elif isinstance(happening, Needed):
                    run.needed.append(happening)
                elif isinstance(happening, NotNeeded):
                    run.not_needed.add(happening)
                elif isinstance(happening, AskedForCuda) and happening.spot not in run.cuda:
                    run.cuda.append(happening.spot)
                run.has_own_draws |= happening is Signal.OWN_DRAWS
        if run.ending is Ending.FINISHED:  # after a command that was cut short, steps would not line up
            run.trace += trace
        run.steps += self.steps
        ending = self._ending(status)
        if run.has_run and ending is not Ending.FINISHED:
            raised = next((each for each in self._raised if each.spots), next(iter(self._raised), None))
            run.ending, run.raised, run.status, run.last_line = ending, raised, status, last_line

    def _ending(self, status: int | None) -> Ending:
        if status or any(each.spots for each in self._raised):
            return Ending.FAILED
        if status == 0:
            return Ending.FINISHED
        return Ending.STOPPED if self.steps else Ending.STALLED
