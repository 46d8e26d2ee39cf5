"""The interpreters, devices and scratch folder of one run."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from torchlift.errors import UsageError
from torchlift.verify.run.command import Command
from torchlift.verify.run.places import with_cells_named
from torchlift.verify.run.pool import Pool, compiler_cache
from torchlift.verify.run.protection import FOR_COMMANDS, FOR_WORKERS, Protection, best_protection, paths_to_protect
from torchlift.verify.run.scratch import copy_data_files, remove
from torchlift.verify.worker.protocol.failures import Failure
from torchlift.verify.worker.protocol.jobs import (
    CheckOperator,
    Compile,
    Describe,
    Device,
    Folders,
    Job,
    Limits,
    Probe,
    ProgramTask,
    Task,
)
from torchlift.verify.worker.protocol.replies import Machine

T = TypeVar("T")
EXAMPLES_FILE = "torchlift_examples.py"
_DESCRIBE_SECONDS = 120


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


class Session:
    """Starts nothing until it is first asked to run something."""

    def __init__(self, root: Path, options: Options, other_paths: Sequence[Path] = ()) -> None:
        """`other_paths` are the user's too, and are kept from changing as `root` is."""
        self.root = root
        self.users_paths = [root, *other_paths]
        self._commands: list[Command] = []
        self.options = options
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
        """Raises UsageError where a GPU was asked for and there is none."""
        if self.options.device == "cuda" and not self.machine.gpu:
            raise UsageError(f"--device cuda needs a GPU, but {why_no_gpu(self.machine)}")
        return Device.CUDA if self.options.device != "cpu" and self.machine.gpu else Device.CPU

    @property
    def backend(self) -> str:
        return self.options.backend or ("inductor" if self.device is Device.CUDA else "aot_eager")

    def start(self) -> None:
        """Checks the environment, before any thread asks for it."""
        _ = self.device, self.old_machine
        known = self.machine.backends
        if known and self.backend not in known:
            raise UsageError(f"torch.compile has no backend {self.backend!r}; choose from {', '.join(known)}")
        if not self.project.exists():
            copy_data_files(self.root, self.project)

    def run(self, task: Task[T], *, on_old_torch: bool = False, again: bool = False) -> T | Failure:
        """A task that was run before is answered from memory. `again` asks for a second run, which is kept apart."""
        job = Job(task, self._limits(task), Folders(str(self.scratch), str(self.project), str(self.root)))
        reply = (self.old_pool if on_old_torch else self.new_pool).run(job, again=again)
        return with_cells_named(reply, task.program.sources) if isinstance(task, ProgramTask) else reply

    def _limits(self, task: Task[Any]) -> Limits:
        timeout = _DESCRIBE_SECONDS if isinstance(task, Describe) else self.options.timeout
        is_inductor = isinstance(task, Compile) and task.backend == "inductor"
        return Limits(
            wall_seconds=timeout * (5 if isinstance(task, Compile | CheckOperator | Probe) else 1),
            compile_seconds=timeout * (2 if is_inductor else 0.5),
            search_seconds=timeout / 12,
            observe_seconds=timeout / 20,
            memory_bytes=self.options.memory_bytes,
        )

    def _describe(self, *, on_old_torch: bool) -> Machine:
        reply = self.run(Describe(), on_old_torch=on_old_torch)
        if isinstance(reply, Failure):
            python = (self.old_pool if on_old_torch else self.new_pool).python
            raise UsageError(
                f"{python} cannot run the verifier: asking torch for its devices failed {reply.detail}".strip()
            )
        return reply


def why_no_gpu(machine: Machine) -> str:
    return machine.gpu_error or (
        "torch finds no CUDA device" if machine.has_cuda_build else "this torch was built without CUDA"
    )
