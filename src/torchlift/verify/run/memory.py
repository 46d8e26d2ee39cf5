"""Remembers what tasks gave. Leaving a fix out moves the lines below it, which is no reason to run those again."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from typing import Any

from torchlift.verify.run.places import with_lines_moved
from torchlift.verify.worker.protocol.failures import Place
from torchlift.verify.worker.protocol.jobs import Compile, ProgramTask, Task

_COMPILER_SETTING = "torch._dynamo.config."


class ReplyMemory:
    def __init__(self) -> None:
        self._known: dict[bytes, tuple[list[Place], Any]] = {}

    def get(self, task: Task[Any]) -> Any:
        """None for a task that is new."""
        key, places = _identify(task)
        earlier, reply = self._known.get(key, (places, None))
        return reply if earlier == places else with_lines_moved(reply, dict(zip(earlier, places, strict=True)))

    def add(self, task: Task[Any], reply: Any) -> None:
        key, places = _identify(task)
        self._known[key] = places, reply


def _identify(task: Task[Any]) -> tuple[bytes, list[Place]]:
    """A digest of all that bears on the task, and where the lines are that went into it."""
    places: list[Place] = []
    if isinstance(task, ProgramTask) and not task.program.repairs:  # repairs go by line
        idle = () if isinstance(task, Compile) else _COMPILER_SETTING
        sources = {}
        for file, text in task.program.sources.items():
            kept = {n: line for n, line in enumerate(text.split("\n"), 1) if line and not line.startswith(idle)}
            places += [Place(file, number) for number in kept]
            sources[file] = "\n".join(kept.values())
        task = replace(task, program=replace(task.program, sources=sources))
    return hashlib.sha256(repr(task).encode(errors="replace")).digest(), places
