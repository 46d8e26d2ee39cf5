"""Runs something in a fork, and waits for its reply no longer than the main process does."""

from __future__ import annotations

import contextlib
import gc
import os
import select
import signal
import time
from typing import BinaryIO, Callable

from .protocol import wire
from .protocol.failures import Cause, Failure
from .protocol.replies import Answer


def run_forked(work: Callable[[], Answer], seconds: float, requests: BinaryIO) -> bytes:
    """The answer, packed. A crash or a hang gives one too."""
    reader, writer = os.pipe()
    child = fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            os.close(reader)
            os.dup2(1, 2)
            with os.fdopen(writer, "wb") as stream:
                wire.send(stream, work())
        finally:
            os._exit(0)
    os.close(writer)
    try:
        data = read_message(reader, requests, seconds)
    except TimeoutError:
        return wire.pack(Answer(Failure(Cause.JOB_TIME, f"{seconds:.0f}")))
    finally:
        os.close(reader)
        status = end(child)
    if data is not None:
        return data
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) != signal.SIGKILL:
        name = signal.Signals(os.WTERMSIG(status)).name
        return wire.pack(Answer(Failure(Cause.SIGNAL, name, is_circumstance=False)))
    return wire.pack(Answer(Failure(Cause.EXITED)))


def fork() -> int:
    gc.freeze()  # a collection in the fork would touch, and so copy, every page of torch's objects
    return os.fork()


def end(child: int) -> int:
    """With all that it started. Gives its status."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1]


def read_message(reader: int, requests: BinaryIO, seconds: float) -> bytes | None:
    """Still packed. None if the fork ends without one. Raises TimeoutError."""
    data, deadline = bytearray(), time.monotonic() + seconds
    while not wire.is_whole(data):
        ready = select.select([reader, requests.fileno()], [], [], max(deadline - time.monotonic(), 0))[0]
        if requests.fileno() in ready:  # nothing is sent during a job, so the main process has gone
            raise SystemExit
        if not ready:
            raise TimeoutError
        chunk = os.read(reader, 1 << 20)
        if not chunk:
            return None
        data += chunk
    return bytes(data)
