"""What a program is called with."""

from __future__ import annotations

import random
from dataclasses import dataclass
from enum import Enum, auto

import torch


class Values(Enum):
    MIXED = auto()
    POSITIVE = auto()
    NEGATIVE = auto()
    ZERO = auto()
    #: Whole numbers, with ties and zeros among them.
    WHOLE = auto()
    #: Their sums and squares overflow as halves, and they wrap as bytes.
    LARGE = auto()
    ONE_NAN = auto()


class Layout(Enum):
    CONTIGUOUS = auto()
    TRANSPOSED = auto()
    EVERY_OTHER_COLUMN = auto()


class Gradient(Enum):
    NONE = auto()
    LEAF = auto()
    #: Computed from a leaf, so that it may be written to.
    COMPUTED = auto()


@dataclass(frozen=True)
class Argument:
    dtype: torch.dtype = torch.float32
    values: Values = Values.MIXED
    layout: Layout = Layout.CONTIGUOUS
    gradient: Gradient = Gradient.NONE

    def __str__(self) -> str:
        return f"{self.values.name} {self.dtype} {self.layout.name}, gradient {self.gradient.name}".lower()

    def build(self, rows: int, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """The tensor, and the leaf behind it."""
        leaf = self._numbers(rows, generator).to(self.dtype)
        if self.layout is Layout.TRANSPOSED:
            leaf = leaf.t().contiguous().t()
        elif self.layout is Layout.EVERY_OTHER_COLUMN:
            leaf = leaf.repeat_interleave(2, dim=1)[:, ::2]
        if self.gradient is Gradient.NONE or not self.dtype.is_floating_point:
            return leaf, leaf
        leaf = leaf.detach().requires_grad_()
        return leaf if self.gradient is Gradient.LEAF else leaf.clone(), leaf

    def _numbers(self, rows: int, generator: torch.Generator) -> torch.Tensor:
        drawn = torch.randn(rows, 4, generator=generator, dtype=torch.float64)
        if not self.dtype.is_floating_point:
            drawn = drawn.abs() * 3 if self.dtype is torch.uint8 else drawn * 3
        match self.values:
            case Values.POSITIVE:
                return drawn.abs() + 1
            case Values.NEGATIVE if self.dtype is not torch.uint8:
                return -drawn.abs() - 1
            case Values.ZERO:
                return torch.zeros_like(drawn)
            case Values.WHOLE:
                return drawn.round()
            case Values.LARGE:
                return 255 - drawn.round() if self.dtype is torch.uint8 else 6000 + 500 * drawn
            case Values.ONE_NAN if self.dtype.is_floating_point:
                drawn[0, 1] = torch.nan
        return drawn


@dataclass(frozen=True)
class Call:
    x: Argument
    #: None passes `x` twice.
    y: Argument | None
    rows: int = 4
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.rows} rows; x: {self.x}; y: {self.y or 'x'}"

    @property
    def is_ordinary(self) -> bool:
        given = [self.x, self.y or self.x]
        return all(each.dtype.itemsize >= 4 and each.values is not Values.LARGE for each in given)

    @property
    def coarsest_dtype(self) -> torch.dtype:
        """What may have been rounded to on the way to a wider result. Functions of integers give float32."""
        given = (self.x, self.y or self.x)
        floats = [each.dtype if each.dtype.is_floating_point else torch.float32 for each in given]
        return max(floats, key=lambda dtype: torch.finfo(dtype).eps)


_FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
_DTYPES = [*_FLOATS, torch.float32, torch.float16, torch.int64, torch.uint8]
_UNUSUAL_CALLS = 4


def calls_for(text: str, is_module: bool) -> list[Call]:
    """Two ordinary calls, which take different sides of most branches, and a few that depend on the text."""
    chance = random.Random(text)
    trained = Argument(gradient=Gradient.COMPUTED)
    calls = [Call(trained, trained), Call(Argument(values=Values.NEGATIVE), Argument())]
    for _ in range(_UNUSUAL_CALLS):
        dtype = chance.choice(_FLOATS if is_module else _DTYPES)
        other = dtype if is_module or chance.random() < 0.6 else chance.choice(_DTYPES)
        y = None if chance.random() < 0.1 else _argument(other, chance)
        calls.append(Call(_argument(dtype, chance), y, chance.choice([4, 4, 1, 5]), chance.randrange(1000)))
    return calls


def _argument(dtype: torch.dtype, chance: random.Random) -> Argument:
    layout = chance.choice([Layout.CONTIGUOUS, *Layout])
    return Argument(dtype, chance.choice(list(Values)), layout, chance.choice(list(Gradient)))
