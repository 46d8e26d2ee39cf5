"""The interpreters, devices and scratch folder of one run."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from errno import ENOSPC
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from torchlift.analysis.libraries.arrivals import OLDEST_TORCH
from torchlift.analysis.project.requirements import parse_version, version_text
from torchlift.errors import UsageError
from torchlift.verify.run.command import Command
from torchlift.verify.run.keeping import Keeper
from torchlift.verify.run.memory import Question, ReplyMemory
from torchlift.verify.run.places import with_cells_named
from torchlift.verify.run.pool import Pool, compiler_cache
from torchlift.verify.run.protection import FOR_COMMANDS, FOR_WORKERS, Protection, best_protection, paths_to_protect
from torchlift.verify.run.scratch import copy_files, data_files, remove, surroundings
from torchlift.verify.worker.protocol.failures import Cause, Failure
from torchlift.verify.worker.protocol.jobs import (
    CheckOperator,
    Compile,
    Conditions,
    Describe,
    DescribeOperators,
    Device,
    Folders,
    Job,
    Limits,
    Observe,
    Probe,
    Program,
    ProgramTask,
    SearchScript,
    Task,
)
from torchlift.verify.worker.protocol.replies import CompileReport, Machine, Observation, Unavailable

T = TypeVar("T")
EXAMPLES_FILE = "torchlift_examples.py"
_DESCRIBE_SECONDS, _LEAST_CALL_SECONDS = 120, 2
_MISHAPS = (Cause.JOB_TIME, Cause.EXITED, Cause.WORKER_LOST, Cause.DEVICE_MEMORY, Cause.OUR_FAULT)
_BYTES_PER_JOB, _MOST_JOBS_ON_ACCELERATOR = 4 * 2**30, 4


@dataclass(frozen=True)
class Options:
    device: str = "auto"
    backend: str | None = None
    python: str | None = None
    old_python: str | None = None
    #: Commands whose calls are recorded, and a script of example calls.
    commands: tuple[str, ...] = ()
    examples: Path | None = None
    #: The commands are stopped after this many training steps. Otherwise time decides.
    steps: int | None = None
    #: The user vouches for the checkpoints that the commands load.
    trust_checkpoints: bool = False
    jobs: int = 1
    #: Seconds that one step of verifying one function may take.
    timeout: float = 60
    memory_bytes: int = 6 * 2**30
    #: Also compile the original, to count its graph breaks.
    compiles_original: bool = False
    #: The user means to compile: the program's step is measured, and settings of the compiler may be added.
    compiles: bool = False
    #: Take over what earlier runs have shown, and keep what this one shows.
    caches: bool = False


class Session:
    """Starts nothing until it is first asked to run something."""

    def __init__(self, root: Path, options: Options, other_paths: Sequence[Path] = ()) -> None:
        """`other_paths` are the user's too, and are kept from changing as `root` is."""
        self.root = root
        self.users_paths = [root, *other_paths]
        self._commands: list[Command] = []
        self.options = options
        #: Counts the replies that a second try might not give.
        self._mishaps = 0
        self._weighed = ReplyMemory()
        self.scratch = Path(os.path.realpath(tempfile.mkdtemp(prefix="torchlift-")))
        self.project = self.scratch / "work" / "project"
        try:
            self.new_pool = Pool(options.python or sys.executable, self.scratch, self._around_worker)
            self.old_pool = (
                Pool(options.old_python, self.scratch, self._around_worker) if options.old_python else self.new_pool
            )
        except UsageError:
            shutil.rmtree(self.scratch)
            raise

    def close(self) -> None:
        try:
            self._clear_up()
        except KeyboardInterrupt:
            self._clear_up()
            raise

    def _clear_up(self) -> None:
        self.stop()
        remove(self.scratch)
        if keeper := vars(self).get("_keeper"):
            keeper.forget_unused()

    @cached_property
    def _protected(self) -> list[Path]:
        return paths_to_protect(self.users_paths)

    @cached_property
    def worker_protection(self) -> Protection:
        cache = compiler_cache()
        with contextlib.suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
        return best_protection(FOR_WORKERS, self._protected, self.scratch, [cache] if cache.is_dir() else [])

    @cached_property
    def command_protection(self) -> Protection:
        return best_protection(FOR_COMMANDS, self._protected, self.scratch)

    def _around_worker(self, command: list[str]) -> list[str]:
        return self.worker_protection.around(command)

    def start_command(self, line: str | list[str], folder: Path, variables: Mapping[str, str], log: Path) -> Command:
        self._commands.append(Command(line, self.command_protection, folder, variables, log))
        return self._commands[-1]

    def stop(self) -> None:
        for command in self._commands:
            command.stop()
        self.new_pool.close()
        self.old_pool.close()

    @property
    def examples(self) -> Path | None:
        return self.options.examples or next(iter(self.root.glob(EXAMPLES_FILE)), None)

    @cached_property
    def machine(self) -> Machine:
        return self._describe(on_old_torch=False)

    @cached_property
    def old_machine(self) -> Machine:
        return self._describe(on_old_torch=True)

    @cached_property
    def device(self) -> Device:
        """Raises UsageError where an accelerator was asked for that is not there."""
        asked, found = self.options.device, None if self.options.device == "cpu" else self.machine.accelerator
        if asked not in ("auto", "cpu", found and found.kind):
            wanted = "a GPU" if Device.of_accelerator(asked).is_gpu else "that device"
            raise UsageError(f"--device {asked} needs {wanted}, but {why_not_there(self.machine, asked)}")
        return Device.of_accelerator(found.kind) if found else Device.CPU

    @property
    def backend(self) -> str:
        return self.options.backend or ("inductor" if self.device.is_gpu else "aot_eager")

    def conditions(self, program: Program, device: Device) -> Conditions:
        maps_cuda = device is Device.SIMULATED or (program.mentions_cuda and device is not Device.CUDA)
        return Conditions(device, maps_cuda)

    @cached_property
    def _turns_on_accelerator(self) -> threading.Semaphore:
        """Each job there has a context of its own, which takes memory before the first tensor does."""
        free = self.machine.accelerator.free_bytes if self.machine.accelerator else None
        return threading.Semaphore(max(min((free or 0) // _BYTES_PER_JOB, _MOST_JOBS_ON_ACCELERATOR), 1))

    def start(self) -> None:
        """Checks the environment, before any thread asks for it."""
        _ = self.device, self.old_machine, self._turns_on_accelerator
        if (parse_version(self.machine.torch) or OLDEST_TORCH) < OLDEST_TORCH:
            raise UsageError(
                f"torch {self.machine.torch} cannot verify: that needs {version_text(OLDEST_TORCH)} or newer. "
                "It can be the --old-python, and `check` and `fix` work with any"
            )
        known = self.machine.backends
        if known and self.backend not in known:
            raise UsageError(f"torch.compile has no backend {self.backend!r}; choose from {', '.join(known)}")
        if not self.project.exists():
            copy_files(self._data_files, self.root, self.project)

    @cached_property
    def _data_files(self) -> list[Path]:
        return data_files(self.root)

    def surroundings(self, program: Program) -> str:
        return surroundings(program.folder, self._data_files, self.root)

    @cached_property
    def _keeper(self) -> Keeper | None:
        options = self.options
        if not options.caches or options.old_python:  # Python 3.7 cannot tell which files a job reads
            return None
        settings = self.new_pool.python, options.timeout, options.memory_bytes
        return Keeper(self.root, settings, [path.name for path in self._data_files])

    def weighed(self, question: Question, weigh: Callable[[], T]) -> T:
        """As `_kept`, and once in a run, since one rehearsal serves many functions. Each caller gets its own copy."""
        answer: T | None = self._weighed.get(question)
        if answer is None:
            self._weighed.add(question, answer := self._kept(question, weigh))
        copied: T = pickle.loads(pickle.dumps(answer))
        return copied

    def _kept(self, question: Question, find_out: Callable[[], T]) -> T:
        """What an earlier run found out. Or else this one does, and it is kept."""
        if self._keeper is None:
            return find_out()
        found = self.machine.accelerator
        machine = self.machine.torch, self.device, found and found.name
        answer: T | None = self._keeper.get(question, machine)
        if answer is None:
            mishaps, answer = self._mishaps, find_out()
            if self._mishaps == mishaps:
                self._keeper.add(question, machine, answer, self.new_pool.files_read)
        return answer

    def run(self, task: Task[T], *, on_old_torch: bool = False, again: bool = False) -> T | Failure:
        """A task that was run before is answered from memory. `again` asks for a second run, which is kept apart."""
        run = partial(self._run, task, on_old_torch, again)
        # Observations are large, so only the evidence that they add up to is kept.
        is_kept = self.options.caches and not isinstance(task, Observe | SearchScript | Describe | Probe)
        if isinstance(task, Compile | DescribeOperators | CheckOperator):
            is_kept &= not any(each.is_real for each in task.scenarios)  # the user's data stays in no cache
        return self._kept(Question.of(task), run) if is_kept else run()

    def _run(self, task: Task[T], on_old_torch: bool, again: bool) -> T | Failure:
        # Metal does not work in a process that was forked and not started anew.
        needs_metal = sys.platform == "darwin" and (task.place is Device.MPS or isinstance(task, Describe))
        folders = Folders(str(self.scratch), str(self.project), str(self.root))
        job = Job(task, self._limits(task), folders, may_fork=not needs_metal)
        with self._turns_on_accelerator if task.place.is_accelerator else contextlib.nullcontext():
            reply = (self.old_pool if on_old_torch else self.new_pool).run(job, again=again)
        self._mishaps += _is_mishap(reply)
        return with_cells_named(reply, task.program.sources) if isinstance(task, ProgramTask) else reply

    def _limits(self, task: Task[Any]) -> Limits:
        timeout = _DESCRIBE_SECONDS if isinstance(task, Describe) else self.options.timeout
        is_inductor = isinstance(task, Compile) and task.backend == "inductor"
        return Limits(
            wall_seconds=timeout * (5 if isinstance(task, Compile | CheckOperator | Probe) else 1),
            call_seconds=max(timeout / 6, _LEAST_CALL_SECONDS),
            compile_seconds=timeout * (2 if is_inductor else 0.5),
            search_seconds=timeout / 12,
            observe_seconds=timeout / 20,
            memory_bytes=self.options.memory_bytes,
        )

    def _describe(self, *, on_old_torch: bool) -> Machine:
        question = Question.of(Describe())
        # It is the same for every project, and to find it out takes an import of torch.
        keeper = self._keeper and Keeper(Path(self.new_pool.python), None, ())
        known: Machine | None = keeper.get(question, None) if keeper else None
        reply = known or self.run(Describe(), on_old_torch=on_old_torch)
        if isinstance(reply, Failure):
            python = (self.old_pool if on_old_torch else self.new_pool).python
            raise UsageError(
                f"{python} cannot run the verifier: asking torch for its devices failed {reply.detail}".strip()
            )
        if keeper and known:
            self.new_pool.files_read |= keeper.inherited  # every verdict rests on the installed packages
        elif keeper and reply.built_for is None:  # an accelerator can come and go
            keeper.add(question, None, reply, self.new_pool.files_read)
        return reply


def _is_mishap(reply: object) -> bool:
    """Whether the machine's state had a part in it."""
    if isinstance(reply, CompileReport):
        return any(run.unavailable or _is_mishap(run.record) for run in reply.modes.values())
    if isinstance(reply, list | tuple):
        return any(map(_is_mishap, reply))
    if isinstance(reply, Observation):
        return _is_mishap(reply.backward_failure)
    if isinstance(reply, Failure):
        return reply.involves(*_MISHAPS) or reply.exception == "MemoryError" or os.strerror(ENOSPC) in reply.detail
    return isinstance(reply, Unavailable)


def why_not_there(machine: Machine, kind: str | None = None) -> str:
    """Of an accelerator of this kind, or of any."""
    if kind and machine.accelerator:
        return f"this machine's accelerator is {machine.accelerator.kind}"
    if machine.built_for is None or kind not in (None, machine.built_for):
        return f"this torch was built without {kind.upper() if kind else 'support for one'}"
    return machine.accelerator_error or f"torch finds no {machine.built_for.upper()} device"
