"""Runs the user's own commands in a copy of the project, with the recorder inside them."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchlift.analysis.project.files import Project
from torchlift.errors import UsageError
from torchlift.verify.inputs.recordings import FunctionPlaces, Recording
from torchlift.verify.judge.verdicts import FunctionKey
from torchlift.verify.run.command import Command
from torchlift.verify.run.mirror import Mirror
from torchlift.verify.run.pool import LAUNCHER
from torchlift.verify.run.protection import Method
from torchlift.verify.run.session import Session
from torchlift.verify.worker.protocol import wire
from torchlift.verify.worker.protocol.events import CallSeen, Event, Looping, RecorderSettings

_ENOUGH_CALLS = 3
#: A `sitecustomize` that starts the recorder, after the one that it hides.
_START_UP = """\
import importlib.machinery, importlib.util, runpy, sys
sys.path[:] = [entry for entry in sys.path if entry != {folder!r}]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
runpy.run_path({launcher!r})["load"]("record.recorder").start({settings!r})
"""
_RUN_EXAMPLES = "import sys; from torchlift_worker.record import recorder; recorder.run_examples(sys.argv[1])"


@dataclass(frozen=True)
class CommandRun:
    title: str
    calls: int
    #: None where it was stopped.
    status: int | None
    last_line: str


@dataclass(frozen=True)
class Unprotected:
    """The system has no way to keep the project read-only, so nothing was linked into the copy."""

    refusal: str
    #: From the project's root.
    left_out: tuple[Path, ...]


#: What the user should know about how their commands went.
Remark = CommandRun | Unprotected


def record(
    session: Session, project: Project, texts: Mapping[Path, bytes], wanted: Collection[FunctionKey]
) -> tuple[Recording, list[Remark]]:
    """`texts` replace files in the copy. `wanted` are the functions whose calls are waited for. Raises UsageError."""
    watch = _Watch(session, project, wanted)
    watch.mirror.make(texts)
    remarks: list[Remark] = [watch.run(command, command) for command in session.options.commands]
    if examples := session.examples:
        script = str(watch.mirror.counterpart(examples.resolve()))
        remarks.append(watch.run([session.old_pool.python, "-c", _RUN_EXAMPLES, script], examples.name))
    if not watch.mirror.may_link:
        remarks.append(Unprotected(session.command_protection.refusal, watch.left_out))
    return watch.recording, remarks


class _Watch:
    def __init__(self, session: Session, project: Project, wanted: Collection[FunctionKey]) -> None:
        self.session, self.project, self.wanted = session, project, set(wanted)
        self.functions = FunctionPlaces(project)
        self.recording = Recording()
        may_link = session.command_protection.method is not Method.NONE
        copy = session.scratch / "command" / session.root.name
        self.mirror = Mirror(session.root, copy, project.sources.paths, may_link=may_link)
        self._runs = 0

    @property
    def left_out(self) -> tuple[Path, ...]:
        return tuple(path.relative_to(self.session.root) for path in self.mirror.left_out)

    def run(self, line: str | list[str], title: str) -> CommandRun:
        self._runs += 1
        folder = self.session.scratch / f"recording{self._runs}"
        here = self.mirror.counterpart(Path.cwd().resolve())
        if not (here.is_relative_to(self.mirror.copy) and here.is_dir()):
            here = self.mirror.copy
        command = self.session.start_command(line, here, self._set_up(folder), folder / "output")
        try:
            self._wait(command, folder, may_stop=isinstance(line, str))
        finally:
            status = command.status
            command.stop()
        events = list(_events(folder))
        self.recording.add(events, self.functions)
        run = CommandRun(title, sum(isinstance(each, CallSeen) for each in events), status, command.last_line)
        if not run.calls:
            raise self._nothing_recorded(run)
        return run

    def _nothing_recorded(self, run: CommandRun) -> UsageError:
        ending = "was stopped" if run.status is None else f"exited with {run.status}"
        message = f"`{run.title}` made no call that could be recorded; it {ending}: {run.last_line}"
        if self.left_out:
            names = ", ".join(path.as_posix() for path in self.left_out[:3])
            message += f". This system cannot keep the project read-only ({self.session.command_protection.refusal})"
            message += f", so the copy lacks what is too large to copy and not safe to link, such as {names}"
        return UsageError(message)

    def _set_up(self, folder: Path) -> dict[str, str]:
        """Writes what the recorder needs, and gives the environment that loads it."""
        root = self.session.root
        settings = RecorderSettings(
            folder=str(folder),
            copy=str(self.mirror.copy),
            original=str(root),
            files=frozenset(path.relative_to(root).as_posix() for path in self.project.sources.paths),
            wanted=frozenset(place for key in self.wanted for place in self.functions.places(key)),
        )
        folder.mkdir()
        (folder / "settings").write_bytes(wire.pack(settings))
        start_up = _START_UP.format(launcher=str(LAUNCHER), folder=str(folder), settings=str(folder / "settings"))
        (folder / "sitecustomize.py").write_text(start_up, "utf-8")
        # The usual temporary folder may be the project's parent, in which Landlock allows nothing new.
        temporary = self.session.scratch / "tmp"
        temporary.mkdir(exist_ok=True)
        return {
            **os.environ,
            "TMPDIR": str(temporary),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
            "PYTHONDONTWRITEBYTECODE": "1",
            "TORCHDYNAMO_DISABLE": "1",
        }

    def _wait(self, command: Command, folder: Path, may_stop: bool) -> None:
        size, changed = 0, time.monotonic()
        while command.status is None and time.monotonic() - changed < self.session.options.timeout:
            time.sleep(0.1)
            now = sum(path.stat().st_size for path in folder.glob("*.events"))
            if now != size:
                if may_stop and self._is_enough(list(_events(folder))):
                    return
                size, changed = now, time.monotonic()

    def _is_enough(self, events: list[Event]) -> bool:
        calls = Counter(self.functions.key(each.function) for each in events if isinstance(each, CallSeen))
        has_all = bool(self.wanted) and all(calls[key] >= _ENOUGH_CALLS for key in self.wanted)
        return has_all or Looping() in events


def _events(folder: Path) -> Iterator[Event]:
    for path in sorted(folder.glob("*.events")):
        with path.open("rb") as file:
            while (event := wire.receive(file)) is not None:  # the last may be half written
                yield event
