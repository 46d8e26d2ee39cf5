"""Python's own settings: the recursion limit and the cycle collector.

They hold for the whole process, so a front chooses them as it starts, and the engine never does.
"""

from __future__ import annotations

import atexit
import gc
import sys

#: Inference follows up to 120 values at 20 frames each, and a tree has up to 1,000 levels at 4 frames each.
RECURSION_LIMIT = 6400
#: How many objects may pile up between batches of files: about 150 MB.
_GARBAGE_OBJECTS = 1_000_000
_CHECKS_PER_FULL_COLLECTION = 5


def allow_deep_code() -> None:
    """All that a front may set when it is a guest in another program's process."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))


def prepare_for_command() -> None:
    allow_deep_code()
    # At its usual pace, the collector spends more time on the growing syntax trees than the analysis does.
    # A full collection must still come: each round of a migration leaves a whole project's trees behind.
    gc.set_threshold(200_000, 30, 0)
    atexit.register(gc.freeze)  # on the way out it would walk them all once more


def prepare_for_batches() -> None:
    """For a process that only rewrites batches of files, and then ends. Only `collect_between_batches` collects."""
    allow_deep_code()
    gc.set_threshold(0)


def collect_between_batches() -> None:
    if gc.get_count()[0] > _GARBAGE_OBJECTS:
        gc.collect(0)  # all that earlier batches made is still in the youngest generation


def prepare_for_editor() -> None:
    """Call it once everything is imported. The collector then seldom starts during a check."""
    allow_deep_code()
    gc.freeze()
    gc.set_threshold(500_000, 3, 3)


def collect_between_checks() -> None:
    """Trees are cycles. Once the editor has its answer, collecting keeps nobody waiting."""
    gc.collect(2 if gc.get_count()[2] >= _CHECKS_PER_FULL_COLLECTION else 1)
