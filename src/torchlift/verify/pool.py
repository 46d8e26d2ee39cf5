"""Worker processes, each with torch imported once."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchlift.errors import UsageError
from torchlift.verify.replies import Job, Replies

_HEADER = struct.Struct("<Q")
_PROTOCOL = 4
_LAUNCHER = Path(__file__).with_name("worker") / "launch.py"


def compiler_cache() -> Path:
    """Inductor's cache is worth keeping between runs; all other temporary files are not."""
    usual = os.path.join(tempfile.gettempdir(), f"torchinductor_{Path.home().name}")
    return Path(os.path.realpath(os.environ.get("TORCHINDUCTOR_CACHE_DIR", usual)))


class Pool:
    """Any thread may run a job, and gets a worker of its own meanwhile. Equal jobs are run once."""

    def __init__(self, python: str, scratch: Path, protected: Callable[[list[str]], list[str]]) -> None:
        """`protected` gives the command line that runs a command with the user's files kept from it."""
        self._protected = protected
        found = shutil.which(python)
        if found is None:
            raise UsageError(f"{python} is not a Python interpreter that can be run")
        self.python = os.path.abspath(found)
        self.scratch = scratch
        self._idle: list[_Worker] = []
        self._all: list[_Worker] = []
        self._replies = Replies()
        self._lock = threading.Lock()
        self._is_closed = False

    def run(self, job: Job, *, again: bool = False) -> Any:
        if not again and (known := self._replies.get(job)) is not None:
            return known
        with self._lock:
            if self._is_closed:
                raise KeyboardInterrupt
            worker = self._idle.pop() if self._idle else self._new_worker()
            self._all += [worker] if worker not in self._all else []
        reply = worker.run(job)
        with self._lock:
            self._idle += [worker] if worker.is_reusable else []
        if not worker.is_reusable:
            worker.close()
        self._replies.add(job, reply)
        return reply

    def _new_worker(self) -> _Worker:
        return _Worker(self.python, self._protected([self.python, str(_LAUNCHER)]), self.scratch)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._all:
                worker.close()


class _Worker:
    def __init__(self, python: str, command: list[str], scratch: Path) -> None:
        self.python = python
        self.is_reusable = True
        self._is_ready = False
        self._errors = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        environment = {
            **os.environ,
            "TORCHINDUCTOR_CACHE_DIR": str(compiler_cache()),
            **dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(scratch)),
            **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
            "PYTHONHASHSEED": "0",
            "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
            "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
        }
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                cwd=scratch,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the main process to act on
            )
        except OSError as error:
            raise UsageError(f"{python} cannot be started: {error.strerror}") from None

    def run(self, job: Job) -> Any:
        if not self._is_ready:
            greeting = self._receive() or {"fatal": self._last_words()}
            if "fatal" in greeting:
                raise UsageError(
                    f"{self.python} cannot run the verifier, which needs torch and NumPy: {greeting['fatal']}"
                )
            self._is_ready, self.is_reusable = True, greeting["forks"]
        watchdog = threading.Timer(job["wall_seconds"] + 120 * self.is_reusable, self._process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            assert self._process.stdin is not None
            data = pickle.dumps(job, _PROTOCOL)
            with contextlib.suppress(OSError, ValueError):
                self._process.stdin.write(_HEADER.pack(len(data)) + data)
                self._process.stdin.flush()
            reply = self._receive()
        finally:
            watchdog.cancel()
        self.is_reusable &= reply is not None
        return reply or {"crash": "the process ended, or did not finish in time"}

    def close(self) -> None:
        for stream in (self._process.stdin, self._errors):
            with contextlib.suppress(OSError):
                assert stream is not None
                stream.close()
        try:
            self._process.wait(0.2)  # time to end the job that it may be running
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _receive(self) -> Any:
        assert self._process.stdout is not None
        header = self._process.stdout.read(_HEADER.size)
        size = _HEADER.unpack(header)[0] if len(header) == _HEADER.size else 0
        data = self._process.stdout.read(size) if 0 < size < 2**32 else b""
        return pickle.loads(data) if data and len(data) == size else None

    def _last_words(self) -> str:
        with contextlib.suppress(ValueError):
            self._errors.seek(0)
            return (self._errors.read().decode(errors="replace").strip().splitlines() or ["it ended at once"])[-1]
        raise KeyboardInterrupt
