"""What the recorder, inside the user's own command, is told and reports."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Union

from .failures import Place
from .inputs import Definition, RecordedSpec

#: The line of a place that stands for a file's top-level code. Other places are where a function starts.
TOP_LEVEL_LINE = 0


@dataclass(frozen=True)
class RecorderSettings:
    #: Where events and arguments are saved.
    folder: str
    #: The scratch copy, and the real project, from which an installed package may still be imported.
    copy: str
    original: str
    files: frozenset[str]
    #: The functions whose large arguments are worth saving.
    wanted: frozenset[Place]


class Sort(Enum):
    TENSOR = auto()
    ARRAY = auto()
    SIZE = auto()
    MODULE = auto()
    LOADER = auto()
    BOOL = auto()
    INT = auto()
    FLOAT = auto()
    STRING = auto()
    NONE = auto()
    LIST = auto()
    TUPLE = auto()
    OBJECT = auto()


@dataclass(frozen=True)
class Sketch:
    """As much of a value as inference can use."""

    sort: Sort
    dtype: str = ""
    rank: int = 0
    #: The distinct sketches of a sequence's first items.
    items: tuple[Sketch, ...] = ()


@dataclass(frozen=True)
class CallSeen:
    function: Place
    arguments: tuple[RecordedSpec, ...]
    needs: tuple[Definition, ...]


@dataclass(frozen=True)
class VariableSeen:
    function: Place
    name: str
    sketch: Sketch


@dataclass(frozen=True)
class Looping:
    """Many backward passes have shown nothing new."""


Event = Union[CallSeen, VariableSeen, Looping]


# A recorded call is a pickle, in which these stand for what another version of torch could not read.


@dataclass(frozen=True)
class SavedArray:
    #: Counts the arrays and tensors of one call.
    number: int
    shape: tuple[int, ...]
    data: bytes
    stored_as: str


@dataclass(frozen=True)
class SavedTensor:
    array: SavedArray
    is_bfloat16: bool
    #: It was on an accelerator.
    is_placed: bool
    requires_grad: bool
    is_parameter: bool
    #: A parameter's `.grad`, which is saved in its turn.
    gradient: object


@dataclass(frozen=True)
class SavedBefore:
    number: int


@dataclass(frozen=True)
class SavedDefinition:
    file: str
    qualified_name: str


@dataclass(frozen=True)
class NotSaved:
    name: str
