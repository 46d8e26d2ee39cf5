"""A rehearsal is a short run of a whole script or training loop, on small options and made-up data."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from .inputs import Spec, TensorSpec

#: The slot of a recipe that holds its `Staging`.
STAGING = "<staging>"


class Liberty(Enum):
    """A way in which a rehearsal departed from a real run, in both versions alike."""

    LOOPS_CUT = auto()
    OPTIONS_SHRUNK = auto()
    BATCHES_MADE_UP = auto()
    TEXT_MADE_UP = auto()
    NO_CHECKPOINT = auto()
    STEPS_DAMPED = auto()
    ENDED_EARLY = auto()


@dataclass(frozen=True)
class Switch:
    """An option that a changed line depends on."""

    name: str
    #: The text that it is compared with. None for a flag, which is turned over.
    value: str | None = None


@dataclass(frozen=True)
class Rehearsal:
    #: The module's top-level code is what runs. Otherwise it is loaded, and one of its functions is called.
    is_script: bool
    #: Other files import the script, and so can see the strides of its globals and which of them share memory.
    is_imported: bool = False
    switches: tuple[Switch, ...] = ()
    #: The file and plain name of each function whose results are compared as it returns.
    watched_functions: tuple[tuple[str, str], ...] = ()
    #: The script may raise. Then only the functions that had returned by then count as run.
    may_end_early: bool = False


class Form(Enum):
    """What holds the tensors of a batch."""

    LIST = auto()
    DICT = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class Batch:
    """What one loader hands out, where its data set is missing."""

    #: Loaders are counted as they are made.
    loader: int
    form: Form
    items: tuple[TensorSpec, ...]
    #: Of a dict.
    keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Staging(Spec):
    """What the search has chosen for a rehearsal."""

    #: Large integer options are divided by this.
    divisor: int = 8
    #: The options that give a loader its batch size, which are made as small as can be.
    batch_options: tuple[str, ...] = ()
    switches: tuple[Switch, ...] = ()
    batches: tuple[Batch, ...] = ()
    #: Of a loop that trains. When it is entered again it gets one, or nested loops would multiply.
    turns: int = 2
    #: A loop over a range that is cut goes on to its last number, where periodic work is usually due.
    visits_last_turn: bool = True
