"""Imports torch once, then runs each job in a fork, so that a crash or a hang costs that job alone.

A job that needs other packages is forked from a deputy, which has imported just those. So what a job finds loaded
never depends on the jobs before it.
"""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import traceback
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from . import forking
from .protocol import wire
from .protocol.failures import Cause, Failure, Place
from .protocol.jobs import Job
from .protocol.replies import Answer, Greeting

if TYPE_CHECKING:
    from .packages import Needs

#: A job is short, and most of what it makes lives to its end.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_MOST_DEPUTIES = 4
#: A deputy times its job itself.
_GRACE_SECONDS = 60


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    warnings.simplefilter("ignore")
    can_fork = hasattr(os, "fork")
    gc.disable()  # until a job starts: importing torch makes no garbage, and takes an eighth longer with the collector
    try:
        from . import tasks
    except Exception as error:
        wire.send(replies, Greeting(can_fork, fatal=f"{type(error).__name__}: {error}"))
        return
    sys.dont_write_bytecode = True
    wire.send(replies, Greeting(can_fork))
    with contextlib.closing(_Deputies(requests, replies)) as deputies:
        for job in iter(lambda: wire.receive(requests), None):
            if not can_fork or not job.may_fork:  # the pool starts a new worker for the next
                wire.send(replies, _run(job))
                return
            tasks.prepare(job)
            replies.write(deputies.answer(job) or _run_forked(job, requests))
            replies.flush()


def _run(job: Job[Any]) -> Answer:
    from . import tasks
    from .sandbox import reading

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    try:
        return Answer(tasks.run(job), frozenset(reading.files_read))
    except BaseException as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = Place(os.path.basename(frame.filename), frame.lineno or 0)
        return Answer(Failure(Cause.OUR_FAULT, repr(error), place=place))


def _run_forked(job: Job[Any], requests: BinaryIO) -> bytes:
    return forking.run_forked(partial(_run, job), job.limits.wall_seconds, requests)


class _Deputies:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests, self._replies = requests, replies
        #: The one that was used last comes last.
        self._running: dict[Needs, _Deputy] = {}
        #: Packages that cannot be imported before a fork.
        self._unfit: set[Needs] = set()

    def answer(self, job: Job[Any]) -> bytes | None:
        """Packed. None where the job has to import for itself."""
        from . import packages

        needs = packages.needs_of(job)
        if needs is None or needs in self._unfit:
            return None
        if needs not in self._running and len(self._running) == _MOST_DEPUTIES:
            self._running.pop(next(iter(self._running))).dismiss()
        deputy = self._running.pop(needs, None) or _Deputy(needs, self._streams())
        answer = deputy.answer(job, self._requests)
        if answer is None:
            self._unfit.add(needs)
            deputy.dismiss()
        else:
            self._running[needs] = deputy
        return answer

    def close(self) -> None:
        """They are idle. One at work when the main process goes ends its job itself, as its stream closes."""
        for deputy in self._running.values():
            deputy.dismiss()

    def _streams(self) -> list[BinaryIO]:
        return [self._requests, self._replies, *(each.jobs for each in self._running.values())]


class _Deputy:
    def __init__(self, needs: Needs, others_streams: list[BinaryIO]) -> None:
        """It closes the streams of the others, whose ends must show when the worker goes."""
        (requests, jobs), (self._answers, replies) = os.pipe(), os.pipe()
        self._pid = forking.fork()
        if self._pid == 0:
            try:
                for each in (jobs, self._answers, *(stream.fileno() for stream in others_streams)):
                    os.close(each)
                os.dup2(1, 2)
                _serve_as_deputy(needs, os.fdopen(requests, "rb"), os.fdopen(replies, "wb"))
            finally:
                os._exit(0)
        os.close(requests)
        os.close(replies)
        self.jobs = os.fdopen(jobs, "wb")

    def answer(self, job: Job[Any], requests: BinaryIO) -> bytes | None:
        try:
            wire.send(self.jobs, job)
            return forking.read_message(self._answers, requests, job.limits.wall_seconds + _GRACE_SECONDS)
        except OSError:
            return None

    def dismiss(self) -> None:
        with contextlib.suppress(OSError):
            self.jobs.close()
        os.close(self._answers)
        forking.end(self._pid)


def _serve_as_deputy(needs: Needs, requests: BinaryIO, replies: BinaryIO) -> None:
    from . import packages, tasks

    job = wire.receive(requests)
    if not packages.import_ahead(needs, job):
        return
    while job is not None:
        tasks.prepare(job)
        replies.write(_run_forked(job, requests))
        replies.flush()
        job = wire.receive(requests)
