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
from typing import Any

from torchlift.errors import UsageError
from torchlift.verify.naming import with_cells_named
from torchlift.verify.pool import Pool, compiler_cache
from torchlift.verify.replies import Job
from torchlift.verify.run.command import Command
from torchlift.verify.run.protection import FOR_COMMANDS, FOR_WORKERS, Protection, best_protection, paths_to_protect
from torchlift.verify.scratch import copy_data_files, remove


@dataclass(frozen=True)
class Options:
    device: str = "auto"
    backend: str | None = None
    python: str | None = None
    old_python: str | None = None
    #: Commands whose calls are recorded, and a script of example calls.
    commands: tuple[str, ...] = ()
    examples: Path | None = None
    jobs: int = 1
    #: Seconds that one step of verifying one function may take.
    timeout: float = 60
    memory_bytes: int = 6 * 2**30
    #: Also compile the original, to count its graph breaks.
    compiles_original: bool = False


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

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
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

    @cached_property
    def machine(self) -> dict[str, Any]:
        return self._describe(self.new_pool)

    @cached_property
    def old_machine(self) -> dict[str, Any]:
        return self._describe(self.old_pool)

    @cached_property
    def device(self) -> str:
        """Raises UsageError where a GPU was asked for and there is none."""
        if self.options.device == "cuda" and not self.machine["gpu"]:
            raise UsageError(f"--device cuda needs a GPU, but {self.machine['no_gpu']}")
        return "cuda" if self.options.device != "cpu" and self.machine["gpu"] else "cpu"

    @property
    def backend(self) -> str:
        return self.options.backend or ("inductor" if self.device == "cuda" else "aot_eager")

    def check_request(self) -> None:
        """Fails at once where the options ask for something that is not there, even if nothing needs running."""
        if self.options.device == "cuda" or self.options.backend or self.options.python or self.options.old_python:
            self.start()

    def description(self) -> dict[str, str | None]:
        old = self.old_machine["torch"] if self.options.old_python else None
        gpu = self.machine["gpu"] if self.device == "cuda" else None
        return {"python": self.machine["python"], "torch": self.machine["torch"], "gpu": gpu, "old_torch": old}

    def start(self) -> None:
        """Checks the environment, before any thread asks for it."""
        _ = self.device, self.old_machine
        known = self.machine["backends"]
        if known and self.backend not in known:
            raise UsageError(f"torch.compile has no backend {self.backend!r}; choose from {', '.join(known)}")
        if not self.project.exists():
            copy_data_files(self.root, self.project)

    def run(self, job: Job, *, is_old: bool = False, again: bool = False) -> Any:
        timeout = self.options.timeout
        limits = {
            "wall_seconds": timeout * (5 if job["task"] in ("compile", "opcheck", "probe") else 1),
            "compile_seconds": timeout * (2 if self.backend == "inductor" else 0.5),
            "search_seconds": timeout / 12,
            "record_seconds": timeout / 20,
            "memory_bytes": self.options.memory_bytes,
        }
        places = {"scratch": str(self.scratch), "project": str(self.project)}
        places["users_folder"] = str(self.root)
        reply = (self.old_pool if is_old else self.new_pool).run({**limits, **places, **job}, again=again)
        return with_cells_named(reply, job.get("sources", {}))

    def _describe(self, pool: Pool) -> dict[str, Any]:
        reply: dict[str, Any] = pool.run({"task": "describe", "wall_seconds": 120})
        if "crash" in reply:
            raise UsageError(f"{pool.python} cannot run the verifier: {reply['crash']}")
        return reply
