"""Compares two runs of training, step by step."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from torchlift.verify.worker.protocol.programs import Backward, Update

Trace = list[Backward | Update]

#: Relative errors. One that starts from nothing and passes the first is a difference.
_TOLERANCE = 1e-4
#: Training magnifies rounding, but little by little: by no more than this from one number to the next.
_GROWTH = 20
#: Beyond this, the two runs have drifted too far apart for later steps to show anything.
_DRIFTED = 1e-3
#: In half precision, that is this many rounding errors, from the second step on.
_HALF_DRIFT = 5
#: Only errors that began below this are rounding.
_ROUNDING = 1e-5
#: Rounding does not grow that large in fewer steps.
_LEAST_STEPS = 5
#: After this many steps with rounding errors, a sampled action or a tie may tip the other way.
_SETTLED_STEPS = 20


class Quantity(Enum):
    LOSS = auto()
    GRADIENTS = auto()
    PARAMETERS = auto()
    #: One makes a backward pass where the other steps, or has ended.
    SEQUENCE = auto()


@dataclass(frozen=True)
class Agreement:
    steps: int
    largest_error: float
    #: Later steps were run, and rounding errors had grown too large to compare them.
    has_drifted: bool = False


@dataclass(frozen=True)
class Departure:
    #: From 1.
    step: int
    quantity: Quantity
    error: float = math.inf
    expected: float | None = None
    found: float | None = None


def compare_training(reference: Trace, candidate: Trace, rounding: float = 0.0) -> Agreement | Departure | None:
    """As far as both go, and the reference is finite. None if that is no way at all.

    `rounding` is the relative error of a precision below float32, where the two may round differently in it.
    """
    tolerance, drifted = max(_TOLERANCE, rounding), max(_DRIFTED, rounding * _HALF_DRIFT)
    largest = first = largest_loss = 0.0
    steps = 0
    for old, new in zip(reference, candidate, strict=False):
        if not math.isfinite(old.loss if isinstance(old, Backward) else old.gradient_norm + sum(old.sample)):
            break
        if isinstance(old, Backward):
            largest_loss = max(largest_loss, abs(old.loss))
        for gap in _gaps(old, new, largest_loss):
            is_rounding = 0 < first < max(_ROUNDING, rounding)
            if gap.error > (drifted if is_rounding and (old.step or not rounding) else tolerance):
                is_gradual = old.step >= _SETTLED_STEPS or (old.step >= _LEAST_STEPS and gap.error <= _GROWTH * largest)
                return Agreement(old.step, largest, has_drifted=True) if is_rounding and is_gradual else gap
            largest, first = max(largest, gap.error), first or gap.error
        steps = max(steps, old.step + 1)
    return Agreement(steps, largest) if steps else None


def _gaps(old: Backward | Update, new: Backward | Update, largest_loss: float) -> Iterator[Departure]:
    step = old.step + 1
    if isinstance(old, Backward) and isinstance(new, Backward):
        # A loss may cross zero, where no relative error is small.
        yield Departure(step, Quantity.LOSS, _error(old.loss, new.loss, largest_loss / 10), old.loss, new.loss)
    elif isinstance(old, Update) and isinstance(new, Update) and len(old.sample) == len(new.sample):
        norms = old.gradient_norm, new.gradient_norm
        yield Departure(step, Quantity.GRADIENTS, _error(*norms), *norms)
        yield Departure(step, Quantity.PARAMETERS, _sample_error(old.sample, new.sample))
    else:
        yield Departure(step, Quantity.SEQUENCE)


def _error(old: float, new: float, scale: float = 0.0) -> float:
    return abs(old - new) / max(abs(old), abs(new), scale, 1e-6) if math.isfinite(new) else math.inf


def _sample_error(old: tuple[float, ...], new: tuple[float, ...]) -> float:
    """Without the worst eighth: Adam makes a full step of a gradient that is only rounding noise."""
    if not math.isfinite(sum(new)):
        return math.inf
    gaps = sorted(abs(a - b) for a, b in zip(old, new, strict=True))
    return math.hypot(*gaps[: len(gaps) - len(gaps) // 8]) / max(math.hypot(*old), 1e-6)
