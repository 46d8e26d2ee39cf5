"""Runs the user's commands as one program, and follows its training."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from torchlift.analysis.project.files import Project
from torchlift.verify.judge.programs import ProgramRun
from torchlift.verify.run.bench import Bench
from torchlift.verify.run.command import Command
from torchlift.verify.run.journals import Journals
from torchlift.verify.run.session import Session
from torchlift.verify.run.watching import Listener
from torchlift.verify.worker.protocol.programs import OldRules, WatcherSettings

#: Unless the user gives a number, a program does this many steps however long they take.
USUAL_STEPS = 20


@dataclass(frozen=True)
class Setup:
    old_rules: OldRules | None = None
    on_old_torch: bool = False
    has_portable_draws: bool = False
    #: Each command is stopped after exactly this many steps.
    steps: int | None = None
    #: With no such number, it is stopped once it has done these steps and used this share of the timeout.
    least_steps: int = USUAL_STEPS
    patience: float = 1.0


def run_program(
    session: Session, project: Project, setup: Setup, on_step: Callable[[int], None], listener: Listener | None = None
) -> tuple[ProgramRun, Bench]:
    bench, run = Bench(session, project, on_old_torch=setup.on_old_torch), ProgramRun()
    roots = str(bench.copy), str(session.root)
    for line in session.options.commands:
        folder = bench.new_folder()
        settings = WatcherSettings(
            str(folder), roots, bench.files, setup.steps, setup.old_rules, setup.has_portable_draws
        )
        modules = {"program.watcher": settings, **(listener.modules(bench, folder) if listener else {})}
        command, journals = bench.start(line, folder, modules), Journals(folder)
        try:
            _wait(command, journals, setup, session.options.timeout, on_step)
        finally:
            status = command.status
            command.stop()
        journals.read()
        journals.add_to(run, status, command.last_line)
        if listener:
            listener.collect(folder, line, status, command.last_line)
    return run, bench


def _wait(command: Command, journals: Journals, setup: Setup, timeout: float, on_step: Callable[[int], None]) -> None:
    started = time.monotonic()

    def is_done() -> bool:
        on_step(journals.steps)
        has_done_enough = setup.steps is None and journals.steps >= setup.least_steps
        return journals.has_enough or (has_done_enough and time.monotonic() - started > timeout * setup.patience)

    journals.follow(command, is_done, timeout, timeout / 10)
