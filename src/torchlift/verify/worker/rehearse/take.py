"""The state of one run through a rehearsal, which the parts of the stage share."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..protocol.rehearsals import Batch, Liberty, Staging


@dataclass
class Take:
    staging: Staging = field(default_factory=Staging)
    seed: int = 0
    liberties: set[Liberty] = field(default_factory=set)
    backward_passes: int = 0
    #: A loss was NaN or infinite. So are the weights after it, and any two versions agree on those.
    has_diverged: bool = False
    #: The loops that have trained, by the number of their site.
    training_loops: set[str] = field(default_factory=set)
    #: One of those went on to a second turn.
    has_turned_again: bool = False
    #: In CPU time. A second turn that has not begun by then would not end in time, and is left out.
    second_turn_by: float = math.inf
    loaders_made: int = 0
    #: The batches that were handed out, by loader, the latest last.
    drawn: dict[int, Batch] = field(default_factory=dict)
    #: The batch size that each loader was asked for.
    batch_sizes: dict[int, int] = field(default_factory=dict)
    #: The options as the program got them, and those of them that reached a loader too large.
    options: dict[str, Any] = field(default_factory=dict)
    large_batch_options: list[str] = field(default_factory=list)
    optimisers: list[Any] = field(default_factory=list)
    #: What `torch.save` was given, by path.
    checkpoints: dict[str, Any] = field(default_factory=dict)
    returns: Counter[str] = field(default_factory=Counter)
    #: The files and lines of the functions that an exception cut short.
    unfinished: set[tuple[str, int | None]] = field(default_factory=set)
    clock_readings: int = 0

    def let_go(self) -> None:
        """Of the networks. A search keeps its failed takes."""
        self.optimisers.clear()
        self.checkpoints.clear()


class Current:
    """Patches are installed once, and outlive each take."""

    def __init__(self) -> None:
        self.take = Take()
