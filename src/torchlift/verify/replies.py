"""Remembers what jobs gave. Leaving a fix out moves the lines below it, which is no reason to run those again."""

from __future__ import annotations

import hashlib
import re
from pathlib import PurePosixPath
from typing import Any

Job = dict[str, Any]
#: By file, the numbers of the lines that can bear on the job.
_Numbers = dict[str, list[int]]

#: The tasks whose replies `_Move` knows how to read.
_MOVABLE = ("search", "record", "compile")
_COMPILER_SETTING = "torch._dynamo.config."
_MESSAGES = ("error", "backward_error", "failure", "crash")
_PLACE = re.compile(r"\(([^()]+):(\d+)\)")


class Replies:
    def __init__(self) -> None:
        self._known: dict[bytes, tuple[_Numbers, Any]] = {}

    def get(self, job: Job) -> Any:
        """None for a job that is new."""
        key, numbers = _identify(job)
        earlier, reply = self._known.get(key, (numbers, None))
        return reply if earlier == numbers else _Move(earlier, numbers).applied_to(reply)

    def add(self, job: Job, reply: Any) -> None:
        key, numbers = _identify(job)
        self._known[key] = numbers, reply


def _identify(job: Job) -> tuple[bytes, _Numbers]:
    sources, numbers = dict(job.get("sources", {})), {}
    short_names = [PurePosixPath(name).name for name in sources]
    if job["task"] in _MOVABLE and not job.get("repairs"):
        idle = () if job["task"] == "compile" else _COMPILER_SETTING
        for name, short_name in zip(list(sources), short_names, strict=True):
            if short_names.count(short_name) == 1:  # a message gives no more of a path
                lines = enumerate(sources[name].split("\n"), 1)
                kept = {number: line for number, line in lines if line and not line.startswith(idle)}
                numbers[name], sources[name] = list(kept), list(kept.values())
    return hashlib.sha256(repr({**job, "sources": sources}).encode(errors="replace")).digest(), numbers


class _Move:
    def __init__(self, before: _Numbers, after: _Numbers) -> None:
        self.lines = {
            (spelling, old): new
            for name in before
            for spelling in (name, PurePosixPath(name).name)
            for old, new in zip(before[name], after[name], strict=True)
        }

    def applied_to(self, reply: dict[str, Any]) -> dict[str, Any]:
        return {key: self._part(key, value) for key, value in reply.items()}

    def _part(self, key: str, value: Any) -> Any:
        if key in _MESSAGES:
            return _PLACE.sub(lambda place: f"({place[1]}:{self._line(place[1], int(place[2]))})", value)
        if key == "lines":
            return {(name, self._line(name, line)) for name, line in value}
        if key == "breaks":
            return [{**each, "line": self._line(each["path"], each["line"])} for each in value]
        if key == "records":
            return [self.applied_to(each) for each in value]
        return self.applied_to(value) if key in ("eager", "default", "fullgraph") else value

    def _line(self, name: str, line: int) -> int:
        return self.lines.get((name, line), line)
