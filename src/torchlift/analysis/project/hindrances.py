"""What `torch.compile` met in the user's code, when `migrate --compile` ran it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path


class Hindrance(Enum):
    """Why the compiler split a function's graph, or compiled it again."""

    VALUE_READ = auto()
    DYNAMIC_SHAPE = auto()
    #: A test of values, or of sizes that depend on them.
    BRANCH = auto()
    #: A call into a library that it cannot follow, NumPy's work, or the like.
    UNTRACEABLE = auto()
    #: It could not resume after a break, and so compiled only the functions that this one calls.
    GIVEN_UP = auto()
    CHANGING_SIZE = auto()
    #: It took two sizes to be one, as they happened to be equal at first.
    EQUAL_SIZES = auto()
    CHANGING_ATTRIBUTE = auto()
    RECURRENT_LAYER = auto()


class StepCall(Enum):
    """What a call in the training loop runs."""

    MODULE = auto()
    #: One of torch's own modules, such as `nn.Sequential`.
    CONTAINER = auto()
    FUNCTION = auto()


@dataclass
class CompilerEvidence:
    """A function is known by its file and qualified name, which no fix changes."""

    #: Those that ran within the program's step.
    traced: set[tuple[Path, str]] = field(default_factory=set)
    hindrances: dict[tuple[Path, str], set[Hindrance]] = field(default_factory=dict)
    #: The calls that a step is made of, by the function that makes them and the text of what they call.
    calls: dict[tuple[Path, str, str], StepCall] = field(default_factory=dict)
    #: The arguments of those calls that were NumPy's integers, by position or name.
    numpy_integers: dict[tuple[Path, str, str], frozenset[int | str]] = field(default_factory=dict)
    #: The functions, and the modules' `forward`, that are to be compiled where they are defined.
    entries: set[tuple[Path, str]] = field(default_factory=set)
