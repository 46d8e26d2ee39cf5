"""Keeps the user's code from downloading, prompting, training, or writing outside the scratch folder.

This is against accidents, and names their cause. It is no security sandbox: native code is not watched. The user's own
files are kept read-only by the system, where it can do that.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from types import FrameType
from typing import Any, Callable, Iterator

import torch

from ..protocol.failures import Cause, Failure
from ..protocol.jobs import Folders
from . import reading
from .failures import Reported

_NETWORK = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "socket.bind")
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork", "os.kill")
#: How many of the event's arguments are paths that it changes.
_FILE_CHANGES = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 1, "os.truncate": 1, "os.chmod": 1, "shutil.rmtree": 1}
_FILE_CHANGES.update({"os.rename": 2, "os.link": 2, "os.symlink": 2})
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_COMPILERS = tuple(os.sep + name for name in ("_inductor", "_dynamo", "triton", "cpp_extension"))
_MAX_BACKWARD_PASSES = 4
_WATCHED = frozenset({"sqlite3.connect", *reading.EVENTS, *_NETWORK, *_PROGRAMS, *_FILE_CHANGES})


class Blocked(Reported, PermissionError):
    """The code tried something that verification does not allow."""


class Stopped(Reported):
    """Ends a call, past any `except Exception` in the user's code."""


class Guard:
    #: A hook cannot be taken away, and a fork inherits it.
    _is_watching = False

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.scratch = os.path.realpath(folders.scratch) + os.sep
        self.project = folders.project + os.sep
        self.original = folders.original + os.sep
        self.backward_passes_left = 0

    def install(self, memory_bytes: int | None) -> None:
        self.watch()
        builtins.input = _refusal(Cause.PROMPT)
        time.sleep = lambda _: None
        if memory_bytes:
            _limit_memory(memory_bytes)

    def watch(self) -> None:
        if Guard._is_watching:
            return
        Guard._is_watching = True
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._audit)
        else:
            self._patch_without_audit()

    def watch_training(self) -> None:
        backward = torch.autograd.backward

        def counted(*arguments: Any, **options: Any) -> Any:
            if self.user_frame() is not None:
                self.backward_passes_left -= 1
                if self.backward_passes_left < 0:
                    raise Stopped(Failure(Cause.TRAINING_LOOP))
            return backward(*arguments, **options)

        torch.autograd.backward = counted

    @contextlib.contextmanager
    def limited(self, seconds: float, *, may_train: bool = True) -> Iterator[None]:
        """Counts CPU time, so that a busy machine gives the same verdicts."""
        self.backward_passes_left = _MAX_BACKWARD_PASSES if may_train else 0
        if not hasattr(signal, "setitimer"):
            yield
            return

        def expire(*_: Any) -> None:
            raise Stopped(Failure(Cause.CALL_TIME, f"{seconds:.0f}"))

        signal.signal(signal.SIGPROF, expire)
        signal.setitimer(signal.ITIMER_PROF, seconds, 1)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def user_frame(self) -> FrameType | None:
        """The innermost frame of the project's code, unless a compiler stands in between."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            path = frame.f_code.co_filename
            if path.startswith(self.project):
                break
            if _is_compiler(path):
                return None
            frame = frame.f_back
        return frame

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WATCHED:  # Python audits even `id`, so this is called very often
            return
        if event == "open" and isinstance(arguments[2], int) and arguments[2] & _WRITE_FLAGS:
            self.check_path(arguments[0])
        elif event in reading.EVENTS:
            if self.user_frame():
                reading.note(arguments[reading.EVENTS[event]], self.folders)
        elif event == "sqlite3.connect" and arguments[0] != ":memory:":
            self.check_path(arguments[0])
        elif event in _FILE_CHANGES:
            for path in arguments[: _FILE_CHANGES[event]]:
                self.check_path(path)
        elif event in _NETWORK and self.user_frame():
            raise Blocked(Failure(Cause.NETWORK))
        elif event in _PROGRAMS and self.user_frame():
            raise Blocked(Failure(Cause.PROGRAM))

    def check_path(self, path: Any) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        # Another thread's stack may not show the project's code, so there the place alone decides.
        is_threaded = threading.current_thread() is not threading.main_thread()
        is_users_call = self.user_frame() is not None
        if is_users_call or is_threaded:
            real = os.path.realpath(os.fsdecode(path))
            is_outside = not (real + os.sep).startswith(self.scratch) and real != os.devnull
            if is_outside and (is_users_call or real.startswith(self.original)):
                raise Blocked(Failure(Cause.WRITE, real))

    def _patch_without_audit(self) -> None:
        def checked(function: Callable[..., Any], writes: Callable[..., bool]) -> Callable[..., Any]:
            def call(path: Any, *arguments: Any, **options: Any) -> Any:
                if writes(*arguments, **options):
                    self.check_path(path)
                return function(path, *arguments, **options)

            return call

        builtins.open = checked(open, lambda mode="r", *_, **__: bool(set(mode) & set("wax+")))
        for name in ("remove", "unlink", "rmdir", "mkdir", "rename", "replace"):
            setattr(os, name, checked(getattr(os, name), lambda *_, **__: True))
        socket.getaddrinfo = socket.socket.connect = _refusal(Cause.NETWORK)  # type: ignore[method-assign]
        os.system = subprocess.Popen.__init__ = _refusal(Cause.PROGRAM)  # type: ignore[method-assign]


@functools.lru_cache(maxsize=None)
def _is_compiler(path: str) -> bool:
    return any(name in path for name in _COMPILERS)


def _refusal(cause: Cause) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> Any:
        raise Blocked(Failure(cause))

    return refuse


def _limit_memory(extra: int) -> None:
    """Of what can be written. A GPU's driver reserves far more addresses than that, and never uses them."""
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        with open("/proc/self/statm") as status:
            used = int(status.read().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + extra, resource.getrlimit(resource.RLIMIT_DATA)[1]))
