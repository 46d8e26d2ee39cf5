"""Puts between the program and torch what this run asks for."""

from __future__ import annotations

import torch

from ..old_rules import portable
from ..old_rules.references import References
from ..protocol.programs import AskedForCuda, Signal
from ..sandbox import accelerator
from ..sandbox.devices import FakeCuda, FunctionMode
from .checkpoints import Checkpoints
from .journal import Journal
from .scene import ProgramScene, watch_implicit_dimensions
from .steps import Steps


class _NoGpu(FakeCuda):
    def __init__(self, journal: Journal) -> None:
        super().__init__(journal.settings.roots[0], pretends=False)
        self.journal = journal

    def note_use(self) -> None:
        spot = self.journal.here()
        if spot:
            self.journal.say_once(AskedForCuda(spot))


def install(journal: Journal) -> None:
    settings = journal.settings
    torch.manual_seed(0)
    if settings.has_portable_draws:
        portable.install()
        portable.install_for_programs(lambda: journal.say_once(Signal.OWN_DRAWS))
    accelerator.keep_backward_here()
    Steps(journal).install()
    if not torch.cuda.is_available():
        _NoGpu(journal).install()
    if settings.old_rules and FunctionMode is not object:
        scene = ProgramScene(journal, settings.old_rules)
        Checkpoints(scene).install()
        watch_implicit_dimensions(scene)
        References(scene).install()  # last, so that it is the first to see each call
