"""The values that a call left behind, as data that another process can compare."""

from __future__ import annotations

import functools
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
    AFTER_SECOND = "after-second"  # `self`, or the position of an argument
    LATER = "later"  # `result`, `self`, or the position of an argument; `Where.call` says after which call
    IN_BLOCK = "in-block"  # the arguments and the grad mode, inside the block of a context manager
    SETTING = "setting"  # the call that reads it, such as `torch.is_grad_enabled()`
    GLOBAL = "global"  # its name
    HANDED_ON = "handed-on"  # the stand-in, or `print`, that was called
    GRADIENT = "gradient"  # the slot
    RECORDED_GRADIENT = "recorded-gradient"  # the tensor's number in the recorded call

    __hash__ = str.__hash__  # Enum's own is written in Python, and each of a network's thousands of keys holds one


class Where(NamedTuple):
    part: Part
    name: str = ""
    #: From there to the value, in Python's notation: `[0].weight`.
    steps: str = ""
    #: Counts the calls that values were handed on to, or those of the function itself, from 1.
    call: int = 0

    def then(self, step: str) -> Where:
        return _further(self, step)


@functools.lru_cache(maxsize=1 << 16)
def _further(where: Where, step: str) -> Where:
    """The scenarios of a job share their keys, which are then made and sent once."""
    return Where(where.part, where.name, where.steps + step, where.call)


class Holder(Enum):
    TENSOR = "tensor"
    ARRAY = "array"
    NUMBER = "number"


class Trait(str, Enum):
    """What is compared of a tensor beside its shape, dtype and values."""

    DEVICE = "device"
    REQUIRES_GRAD = "requires_grad"
    #: `Tensor` or `Parameter`; of a NumPy value, whether it is a scalar.
    PYTHON_TYPE = "type"
    LAYOUT = "layout"
    #: 0 for a dimension of length 1, whose stride nothing depends on. None where there are no elements.
    STRIDES = "strides"
    IS_INFERENCE = "is_inference"
    #: Whether a backward pass would leave a gradient in its `.grad`.
    IS_TRAINABLE = "is_trainable"
    #: The `Where` whose memory it uses: as it was before the call, or else the first in the snapshot. None for new
    #: memory of its own.
    SHARES = "shares"
    #: The same for the object itself, where it is trainable, since an optimiser holds it.
    IS_SAME_AS = "is_same_as"
    #: Whether the call raised its version counter, which fails a backward pass that saved it.
    IS_WRITTEN = "is_written"

    __hash__ = str.__hash__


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
    #: For a list, dict or set that the caller could reach before the call, where that was.
    same_as: Where | None = None


@dataclass(frozen=True)
class Dataless:
    """A tensor that is uninitialised, or on the meta device."""


@dataclass(frozen=True)
class UnstatedDimension:
    """The `dim` of a softmax layer, where that is None."""

    #: Of the inputs that the layer has had.
    ranks: frozenset[int]
    #: The call under test did not make the layer.
    was_built_before: bool


@dataclass(frozen=True)
class Opaque:
    """A value that shows nothing of what it holds."""

    type_name: str


@dataclass(frozen=True)
class StandIn:
    name: str
    why: Failure


Leaf = Union[Numbers, Literal, Composite, Dataless, UnstatedDimension, Opaque, StandIn]
Snapshot = Dict[Where, Leaf]
