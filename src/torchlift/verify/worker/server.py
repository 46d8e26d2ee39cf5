"""Imports torch once, then runs each job in a fork, so that a crash or a hang costs that job alone."""

from __future__ import annotations

import contextlib
import gc
import os
import select
import signal
import sys
import time
import traceback
import warnings
from typing import Any, BinaryIO

from .protocol import wire
from .protocol.failures import Cause, Failure, Place
from .protocol.jobs import Job
from .protocol.replies import Greeting

#: A job is short, and most of what it makes lives to its end.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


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
    for job in iter(lambda: wire.receive(requests), None):
        tasks.prepare(job)
        if not can_fork or not job.may_fork:  # the pool starts a new worker for the next
            wire.send(replies, _run(job))
            return
        replies.write(_run_forked(job, requests))
        replies.flush()


def _run(job: Job[Any]) -> object:
    from . import tasks

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    try:
        return tasks.run(job)
    except BaseException as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Failure(Cause.OUR_FAULT, repr(error), place=Place(os.path.basename(frame.filename), frame.lineno or 0))


def _run_forked(job: Job[Any], requests: BinaryIO) -> bytes:
    """The reply, packed."""
    reader, writer = os.pipe()
    gc.freeze()  # a collection in the fork would touch, and so copy, every page of torch's objects
    child = os.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            os.close(reader)
            os.dup2(1, 2)
            with os.fdopen(writer, "wb") as stream:
                wire.send(stream, _run(job))
        finally:
            os._exit(0)
    os.close(writer)
    try:
        data = _read_reply(reader, requests.fileno(), time.monotonic() + job.limits.wall_seconds)
    except TimeoutError:
        return wire.pack(Failure(Cause.JOB_TIME, f"{job.limits.wall_seconds:.0f}"))
    finally:
        os.close(reader)
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(OSError):
                kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
    if data is not None:
        return data
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) != signal.SIGKILL:
        return wire.pack(Failure(Cause.SIGNAL, signal.Signals(os.WTERMSIG(status)).name, is_circumstance=False))
    return wire.pack(Failure(Cause.EXITED))


def _read_reply(reader: int, requests: int, deadline: float) -> bytes | None:
    """None if the fork ends without one. Raises TimeoutError."""
    data = bytearray()
    while not wire.is_whole(data):
        ready = select.select([reader, requests], [], [], max(deadline - time.monotonic(), 0))[0]
        if requests in ready:  # nothing is sent during a job, so the main process has gone
            raise SystemExit
        if not ready:
            raise TimeoutError
        chunk = os.read(reader, 1 << 20)
        if not chunk:
            return None
        data += chunk
    return bytes(data)
