"""The values that a call left behind, as data that another process can compare."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Dict, NamedTuple, Union

from .failures import Failure


class Part(str, Enum):
    """What a value belongs to. The comments say what `Where.name` holds."""

    RESULT = "result"
    SECOND_RESULT = "second-result"
    ARGUMENT = "argument"  # its position, from 1
    ALL_ARGUMENTS = "all-arguments"
    SELF = "self"
    GLOBAL = "global"  # its name
    HANDED_ON = "handed-on"  # the stand-in, or `print`, that was called
    GRADIENT = "gradient"  # the slot
    RECORDED_GRADIENT = "recorded-gradient"  # the tensor's number in the recorded call


class Where(NamedTuple):
    part: Part
    name: str = ""
    #: From there to the value, in Python's notation: `[0].weight`.
    steps: str = ""
    #: Counts the calls that values were handed on to, from 1.
    call: int = 0

    def then(self, step: str) -> Where:
        return Where(self.part, self.name, self.steps + step, self.call)


class Holder(Enum):
    TENSOR = "tensor"
    ARRAY = "array"
    NUMBER = "number"


class Trait(str, Enum):
    """What is compared of a tensor beside its shape, dtype and values."""

    DEVICE = "device"
    REQUIRES_GRAD = "requires_grad"


@dataclass(frozen=True)
class Numbers:
    holder: Holder
    dtype: str
    shape: tuple[int, ...]
    #: All the elements, or a digest of them where they are many; and NumPy's code for their type.
    data: bytes
    stored_as: str
    traits: dict[Trait, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Literal:
    """A value that is equal where its text is, such as a string's `repr` or a function's name."""

    text: str


@dataclass(frozen=True)
class Composite:
    """A value whose parts follow it in the snapshot."""

    type_name: str
    length: int | None = None
    #: An instance of an `autograd.Function`, which today cannot be called.
    is_old_function: bool = False


@dataclass(frozen=True)
class Dataless:
    """A tensor that is uninitialised, or on the meta device."""


@dataclass(frozen=True)
class StandIn:
    name: str
    why: Failure


Leaf = Union[Numbers, Literal, Composite, Dataless, StandIn]
Snapshot = Dict[Where, Leaf]
