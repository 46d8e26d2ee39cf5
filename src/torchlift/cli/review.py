from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import click

from torchlift.cli import options
from torchlift.cli.inputs import open_paths
from torchlift.cli.output import deliver, entry_limit, progress_bar, show
from torchlift.errors import FileError
from torchlift.report.outcome import Outcome
from torchlift.report.places import shown_path
from torchlift.report.summary import Summary
from torchlift.report.text import Line, error_lines
from torchlift.rewrite.policy import Policy
from torchlift.signals import INTERRUPTED, hold_off_interruptions
from torchlift.source.backups import set_aside
from torchlift.source.roots import find_homes
from torchlift.source.saving import home_of
from torchlift.workspace import Workspace


@click.command()
@options.selection
@options.verbose
@options.verifying
def review(
    paths: tuple[Path, ...],
    select: list[str],
    ignore: list[str],
    from_torch: str | None,
    target_torch: str | None,
    verbose: bool,
    **running: Any,
) -> None:
    """Accept or decline fix by fix, like `git add -p`.

    Unsafe fixes and repairs are offered too. The files are saved when you finish, quit or press Ctrl-C. Your code is
    run only when you press `v`, and first of all if you give --run or --examples.
    """
    from torchlift.review.answers import Review
    from torchlift.review.dialogue import Dialogue
    from torchlift.review.offers import Offer
    from torchlift.review.screen import Screen
    from torchlift.review.verifying import record_if_due, verify_offer
    from torchlift.verify import Options, Verifier

    workspace = open_paths(paths, select, ignore, from_torch, target_torch)
    screen, is_interrupted = Screen(), False
    settings = Options(**running, compiles_original=True)
    with Verifier(workspace.root, settings) as verifier:
        verifier.check_request()
        if settings.python:
            workspace.aim_at(target_torch, verifier.machine.torch)
        if settings.commands or settings.examples:  # asked for by name, and what they show unlocks fixes
            with progress_bar() as progress:
                remarks = record_if_due(verifier, workspace, progress)
            screen.say(remarks)
        answers = Review(workspace, workspace.rewrite(Policy(), settings.jobs))

        def verify(offer: Offer) -> list[Line]:
            with progress_bar() as progress:
                remarks = record_if_due(verifier, workspace, progress)
                progress("Starting PyTorch", 0, 1)
                return [*remarks, *verify_offer(verifier, answers.project, offer, progress)]

        try:
            Dialogue(answers, screen, verify).run()
        except KeyboardInterrupt:
            is_interrupted = True
        finally:  # even a closed terminal, or a fault of ours, costs no answer
            hold_off_interruptions()
            outcome = Outcome(workspace.root, answers.results(), other_errors=workspace.errors)
            _save(workspace, outcome)
    screen.say([Line(), *Summary(outcome, entry_limit(verbose)).of_review(answers.others())])
    show(error_lines(outcome), to_stderr=True)
    click.get_current_context().exit(INTERRUPTED if is_interrupted else outcome.exit_code)


def _save(workspace: Workspace, outcome: Outcome) -> None:
    accepted = list(outcome.changed)
    outcome.sources = workspace.sources
    deliver(workspace, outcome, as_diff=False)
    homes = find_homes(workspace.paths)
    for file in (each for each in accepted if each.path in outcome.unsaved):
        with contextlib.suppress(FileError, OSError):  # why it was not saved is still reported
            home = home_of(file.path, homes)
            folder = set_aside(home, {file.path: workspace.sources.file(file.path).encode(file.text)})
            errors = outcome.files[file.path].errors
            cause = errors.pop(0).cause if errors else "not saved"
            copy = shown_path(folder / file.path.relative_to(home))
            errors.append(FileError(file.path, f"{cause}; your reviewed version is {copy}"))
