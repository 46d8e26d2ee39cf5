"""Worker processes, each with torch imported once."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from torchlift.analysis.project.requirements import parse_version
from torchlift.errors import UsageError
from torchlift.verify.run.memory import Question, ReplyMemory
from torchlift.verify.worker.protocol import wire
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.jobs import Job
from torchlift.verify.worker.protocol.replies import Answer, Greeting

T = TypeVar("T")
LAUNCHER = Path(__file__).parent.with_name("worker") / "launch.py"
#: A worker that forks times its job itself, and is only ended if it fails to.
_GRACE_SECONDS = 180


def _malloc_settings() -> str:
    """A job spends much of its time on page faults unless glibc takes large pages, and keeps what tensors give back.

    The largest are still given back, or the gaps that they leave would count against the job's limit.
    """
    is_recent = (parse_version(platform.libc_ver()[1]) or (0, 0)) >= (2, 35)
    largest = 256 << 20 if is_recent else 32 << 20  # an older one ignores anything more
    settings = ("hugetlb=1", f"mmap_threshold={largest}", f"top_pad={64 << 20}", f"trim_threshold={2 << 30}")
    return ":".join(f"glibc.malloc.{each}" for each in settings)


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
        self._memory = ReplyMemory()
        self._second_runs = ReplyMemory()
        self._lock = threading.Lock()
        self._is_closed = False
        #: By all jobs so far.
        self.files_read: frozenset[str] = frozenset()

    def run(self, job: Job[T], *, again: bool = False) -> T | Failure:
        memory = self._second_runs if again else self._memory
        question = Question.of(job.task)
        reply: T | Failure | None = memory.get(question)
        if reply is not None:
            return reply
        with self._lock:
            if self._is_closed:
                raise KeyboardInterrupt
            worker = self._idle.pop() if self._idle else self._new_worker()
        answer, size = worker.run(job)
        with self._lock:
            self.files_read |= answer.files_read
            if worker.is_reusable:
                self._idle.append(worker)
        if not worker.is_reusable:
            worker.close()
        memory.add(question, answer.reply, size)
        return cast("T | Failure", answer.reply)

    def _new_worker(self) -> _Worker:
        self._all.append(_Worker(self.python, self._protected([self.python, str(LAUNCHER)]), self.scratch))
        return self._all[-1]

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
            "GLIBC_TUNABLES": _malloc_settings(),
            **os.environ,
            "TORCHINDUCTOR_CACHE_DIR": str(compiler_cache()),
            **dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(scratch)),
            **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
            "PYTHONHASHSEED": "0",
            "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
            "CUDA_LAUNCH_BLOCKING": "1",  # so that a kernel's error is raised at its own line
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

    def run(self, job: Job[Any]) -> tuple[Answer, int]:
        """With its size in bytes."""
        assert self._process.stdin is not None and self._process.stdout is not None
        if not self._is_ready:
            greeting: Greeting = wire.receive(self._process.stdout) or Greeting(False, fatal=self._last_words())
            if greeting.fatal:
                raise UsageError(
                    f"{self.python} cannot run the verifier, which needs torch and NumPy: {greeting.fatal}"
                )
            self._is_ready, self.is_reusable = True, greeting.can_fork
        self.is_reusable &= job.may_fork
        watchdog = threading.Timer(
            job.limits.wall_seconds + (_GRACE_SECONDS if self.is_reusable else 0), self._process.kill
        )
        watchdog.daemon = True
        watchdog.start()
        try:
            with contextlib.suppress(OSError, ValueError):
                wire.send(self._process.stdin, job)
            answer, size = wire.receive_sized(self._process.stdout)
        finally:
            watchdog.cancel()
        if answer is None:
            self.is_reusable = False
            return Answer(Failure(Cause.WORKER_LOST)), 0
        return answer, size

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

    def _last_words(self) -> str:
        with contextlib.suppress(ValueError):
            self._errors.seek(0)
            return (self._errors.read().decode(errors="replace").strip().splitlines() or ["it ended at once"])[-1]
        raise KeyboardInterrupt
