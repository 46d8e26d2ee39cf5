"""How to make a call's inputs, so that they are the same in every process and version of torch."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Dict, List, Tuple

#: The usual length of a made-up dimension, and the usual made-up integer.
SIDE = 4
#: The usual made-up string.
TEXT = "text"
#: Starts the slot that says whether another method is called first, and the slots of its arguments.
EARLIER = "earlier:"


class Values(Enum):
    """What a made-up tensor holds."""

    NORMAL = auto()
    TIES = auto()
    NEGATIVE = auto()
    POSITIVE = auto()
    WITH_NAN = auto()
    #: At another place in each tensor.
    WITH_OWN_NAN = auto()
    #: Between 0 and 1.
    UNIT = auto()
    #: `SIDE` everywhere, as the lengths of sequences that are not padded.
    FULL = auto()
    WITH_INFINITY = auto()
    #: All tensors hold the same, so that distances are zero and cosines one.
    ALIKE = auto()
    #: The first two rows are the same.
    TWIN_ROWS = auto()
    ZERO = auto()
    #: The first row, or the first sample of a batch.
    ZERO_ROW = auto()
    #: About 100, where `exp` overflows in float32, and a square or a long sum does in half.
    LARGE = auto()
    LARGE_POSITIVE = auto()
    TINY = auto()
    #: Close to each other and to `Style.level`, where a difference of squares cancels.
    OFFSET = auto()
    #: These go by `Style.level`. Some elements are at it or beside it; or all are at it, above it, or below it.
    PLANTED = auto()
    PLANTED_IN_INTEGERS = auto()
    AT = auto()
    ABOVE = auto()
    BELOW = auto()


class Layout(Enum):
    CONTIGUOUS = auto()
    TRANSPOSED = auto()
    CHANNELS_LAST = auto()
    #: Every other element of something longer.
    SLICED = auto()


@dataclass(frozen=True)
class Spec:
    """How to make one value."""


@dataclass(frozen=True)
class Shaped(Spec):
    shape: tuple[int, ...] = (SIDE, SIDE)
    has_fixed_rank: bool = False


@dataclass(frozen=True)
class SizeSpec(Shaped):
    """A `torch.Size`."""


@dataclass(frozen=True)
class TensorSpec(Shaped):
    dtype: str = "float32"
    #: A NumPy array in place of a tensor.
    is_array: bool = False
    #: None follows the scenario's style.
    values: Values | None = None
    has_fixed_dtype: bool = False
    #: Which styles may change it. What inference knows stays fixed, so that no impossible input finds a difference.
    may_be_integer: bool = False
    may_be_double: bool = True
    may_need_grad: bool = True
    #: It requires a gradient in every style, and is handed over as the leaf itself.
    is_leaf: bool = False
    is_parameter: bool = False
    stays_on_cpu: bool = False


@dataclass(frozen=True)
class Constant(Spec):
    value: Any


@dataclass(frozen=True)
class FloatSpec(Spec):
    """A float between 0 and 1."""


@dataclass(frozen=True)
class Omitted(Spec):
    """The parameter keeps its default."""


@dataclass(frozen=True)
class DeviceSpec(Spec):
    """The device under test."""


@dataclass(frozen=True)
class GeneratorSpec(Spec):
    """A seeded `torch.Generator`."""


@dataclass(frozen=True)
class DtypeSpec(Spec):
    """`torch.float64`."""


@dataclass(frozen=True)
class StubSpec(Spec):
    """A stand-in, which can be passed around but not computed with."""


@dataclass(frozen=True)
class ListSpec(Spec):
    length: int = 2
    is_tuple: bool = False
    #: It can be gone through only once, as `model.parameters()` can.
    is_iterator: bool = False
    #: Each pass gives another order, as a loader that shuffles does.
    reshuffles: bool = False


@dataclass(frozen=True)
class DictSpec(Spec):
    """Its entries are made when first asked for."""


@dataclass(frozen=True)
class ObjectSpec(Spec):
    """Its attributes are made when first asked for."""


@dataclass(frozen=True)
class LayerSpec(Spec):
    """A small module of torch's."""

    name: str


@dataclass(frozen=True)
class InstanceSpec(Spec):
    """An object of one of the project's classes."""

    module: str
    name: str


@dataclass(frozen=True)
class RecordedSpec(Spec):
    """One argument of a call that the user's command made."""

    #: The file that holds all the call's arguments.
    path: str
    parameter: str
    #: Some of its tensors were on an accelerator.
    has_placed: bool
    #: What it is, in Python's notation: `float32[2, 7]`, `'text'`, `Linear`.
    shown: str
    is_literal: bool


@dataclass(frozen=True)
class Hint:
    """A spec that the source suggests for a slot."""

    spec: Spec
    #: Nothing else can be in the slot.
    is_sure: bool = False
    #: It may lead to other lines than the slot's first hint does.
    branches: bool = False
    #: Some callers pass this array where others pass a tensor.
    is_second_kind: bool = False


#: By slot: `x`, `options.width`, `batch[0]`, or `self:width` for an argument of the constructor of `self`.
Recipe = Dict[str, Spec]
#: By slot, best first. `batch[]` stands for any item, and `.width` for that attribute of any object.
Hints = Dict[str, List[Hint]]
#: A file of the project, and a name that it defines.
Definition = Tuple[str, str]


@dataclass(frozen=True)
class Style:
    """Varies the values of a recipe."""

    seed: int = 0
    values: Values = Values.NORMAL
    has_grad: bool = False
    is_eval: bool = False
    #: In place of float32, wherever the source allows another.
    dtype: str | None = None
    #: Only the first such tensor gets `dtype`.
    is_mixed: bool = False
    #: Only this slot gets `values`.
    only: str | None = None
    layout: Layout = Layout.CONTIGUOUS
    #: A number from the source.
    level: float = 0
    in_autocast: bool = False
    #: False calls it under `torch.no_grad()`.
    tracks_grad: bool = True
    #: Also where no gradient asks for a second call; and the state after it is compared.
    calls_twice: bool = False
    #: Calls after the second, for counters, queues and schedules that take a while to turn.
    later_calls: int = 0
    #: In those calls, made-up counts and this dimension of each tensor grow and shrink.
    moving_dimension: int | None = None
    #: The same values, computed with in float64. Above 1, each is also off by a rounding error, seeded by this.
    widened: int = 0

    @property
    def is_unusual(self) -> bool:
        """Noise may then follow its model's dtype or layout, where the original's was fixed."""
        return self.dtype is not None or self.layout is not Layout.CONTIGUOUS

    @property
    def is_rough(self) -> bool:
        """Rounding errors are large, and the original itself may overflow."""
        return self.dtype in ("float16", "bfloat16") or self.in_autocast or self.values in _EXTREME


_EXTREME = (Values.LARGE, Values.LARGE_POSITIVE, Values.TINY, Values.OFFSET, Values.WITH_INFINITY, Values.ALIKE)


@dataclass(frozen=True)
class Scenario:
    recipe: Recipe
    style: Style = Style()
    #: An ordinary input, which is run however long the others took.
    is_plain: bool = False
    #: It came from the user.
    is_real: bool = False
    #: What must be loaded to read it.
    needs: tuple[Definition, ...] = ()

    @property
    def is_empty(self) -> bool:
        return any(isinstance(spec, Shaped) and 0 in spec.shape for spec in self.recipe.values())
