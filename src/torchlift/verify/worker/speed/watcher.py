"""Loaded through `sitecustomize`, in place of the watcher that compares training."""

from __future__ import annotations

from ..program.journal import Journal
from ..program.watcher import watch
from ..protocol import wire
from ..protocol.speed import Purpose, SpeedSettings


def start(settings_file: str) -> None:
    with open(settings_file, "rb") as file:
        settings: SpeedSettings = wire.receive(file)
    journal = Journal(settings.watcher)
    watch(journal, lambda: _install(journal, settings))


def _install(journal: Journal, settings: SpeedSettings) -> None:
    import torch

    from .finding import StepFinder
    from .measuring import StepMeter

    torch.manual_seed(0)
    (StepFinder(journal) if settings.purpose is Purpose.FIND_STEP else StepMeter(journal, settings)).install()
