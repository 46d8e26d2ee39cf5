"""Imports torch once, then runs each job in a fork, so that a crash or a hang costs that job alone."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import select
import signal
import struct
import sys
import time
import traceback
import warnings
from typing import Any, BinaryIO

_HEADER = struct.Struct("<Q")
_PROTOCOL = 4


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    warnings.simplefilter("ignore")
    try:
        from . import tasks
    except Exception as error:
        _send(replies, {"fatal": f"{type(error).__name__}: {error}"})
        return
    sys.dont_write_bytecode = True
    _send(replies, {"forks": hasattr(os, "fork")})
    while True:
        header = requests.read(_HEADER.size)
        if len(header) < _HEADER.size:
            return
        job = pickle.loads(requests.read(_HEADER.unpack(header)[0]))
        tasks.prepare(job)
        if not hasattr(os, "fork"):  # the pool starts a new worker for each job
            _send(replies, _run(job))
            return
        _send(replies, _run_forked(job, requests))


def _send(stream: BinaryIO, message: Any) -> None:
    data = pickle.dumps(message, _PROTOCOL)
    stream.write(_HEADER.pack(len(data)) + data)
    stream.flush()


def _run(job: dict[str, Any]) -> Any:
    from . import tasks

    try:
        return tasks.run(job)
    except BaseException as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return {"crash": f"the verifier failed with {error!r} ({os.path.basename(frame.filename)}:{frame.lineno})"}


def _run_forked(job: dict[str, Any], requests: BinaryIO) -> Any:
    reader, writer = os.pipe()
    gc.freeze()  # a collection in the fork would touch, and so copy, every page of torch's objects
    child = os.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            os.close(reader)
            os.dup2(1, 2)
            with os.fdopen(writer, "wb") as stream:
                _send(stream, _run(job))
        finally:
            os._exit(0)
    os.close(writer)
    try:
        data, timed_out = _read_reply(reader, requests.fileno(), time.monotonic() + job["wall_seconds"])
    finally:
        os.close(reader)
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(OSError):
                kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
    if data is not None:
        return pickle.loads(data)
    if timed_out:
        return {"crash": f"it did not finish within {job['wall_seconds']:.0f} seconds"}
    died = os.WIFSIGNALED(status) and os.WTERMSIG(status) != signal.SIGKILL
    cause = signal.Signals(os.WTERMSIG(status)).name if died else "an exit"
    return {"crash": f"the process ended with {cause}"}


def _read_reply(reader: int, requests: int, deadline: float) -> tuple[bytes | None, bool]:
    data = bytearray()
    while len(data) < _HEADER.size or len(data) < _HEADER.size + _HEADER.unpack_from(data)[0]:
        ready = select.select([reader, requests], [], [], max(deadline - time.monotonic(), 0))[0]
        if requests in ready:  # nothing is sent during a job, so the main process has gone
            raise SystemExit
        chunk = os.read(reader, 1 << 20) if ready else b""
        if not chunk:
            return None, not ready
        data += chunk
    return bytes(data[_HEADER.size :]), False
