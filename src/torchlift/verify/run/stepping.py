"""Runs the user's program for a few steps, to find, compile or time them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from torchlift.analysis.project.files import Project
from torchlift.verify.judge.programs import ProgramRun
from torchlift.verify.run.bench import Bench
from torchlift.verify.run.journals import Journals
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol.programs import WatcherSettings
from torchlift.verify.worker.protocol.speed import TURN_FILE, Lap, NotRepeatable, Purpose, SpeedSettings

T = TypeVar("T")
#: A compiler says nothing while it works, so it gets this many times the timeout.
_PATIENCE = 10


class SteppedRun:
    """Runs the commands until one has done the steps. That one then waits, until `close`."""

    def __init__(self, session: Session, project: Project, purpose: Purpose, backend: str, steps: int) -> None:
        self.project, self.run = project, ProgramRun()
        self._bench = bench = Bench(session, project, compiles=purpose is not Purpose.FIND_STEP)
        self._timeout = session.options.timeout * (1 if purpose is Purpose.FIND_STEP else _PATIENCE)
        self._turns = 0
        for line in session.options.commands:
            folder = bench.new_folder()
            watcher = WatcherSettings(
                str(folder), (str(bench.copy), str(session.root)), bench.files, steps, None, False
            )
            self._command = bench.start(line, folder, {"speed.watcher": SpeedSettings(watcher, purpose, backend)})
            self._journals = Journals(folder)
            self._wait(lambda: self._journals.has_enough)
            self._journals.add_to(self.run, self._command.status, self._command.last_line)
            if self.run.steps or not self.run.has_finished:
                break

    def reported(self, kind: type[T]) -> list[T]:
        return self._journals.reported(kind)

    def lap(self) -> Lap | NotRepeatable:
        """Has it repeat its last step, eagerly and compiled."""
        (self._journals.folder / TURN_FILE.format(self._turns)).touch()
        self._turns += 1
        self._wait(lambda: len(self.reported(Lap)) == self._turns or bool(self.reported(NotRepeatable)))
        laps, failures = self.reported(Lap), self.reported(NotRepeatable)
        if len(laps) == self._turns:
            return laps[-1]
        return failures[0] if failures else NotRepeatable(self._command.last_line)

    def close(self) -> None:
        self._command.stop()
        self._bench.clear()

    def _wait(self, is_done: Callable[[], bool]) -> None:
        self._journals.follow(self._command, is_done, self._timeout, self._timeout / 100)
