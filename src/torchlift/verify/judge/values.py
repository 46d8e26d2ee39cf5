"""Compares two snapshots, value by value."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from torchlift.verify.judge.reasons import Aspect, Caveat, Element, ValuesDiffer
from torchlift.verify.worker.protocol.snapshots import (
    Composite,
    Holder,
    Leaf,
    Numbers,
    Part,
    Snapshot,
    StandIn,
    Trait,
    Where,
)

#: Relative to the size of a value.
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 2e-2,
    "float32": 2e-5,
    "float64": 1e-9,
    "complex64": 2e-5,
    "complex128": 1e-9,
}
#: A float32 result may be this much further from a float64 run than the original's is.
_ROUNDING_FACTOR = 4


@dataclass(frozen=True)
class Leniency:
    """The differences that do not count, in one scenario."""

    #: The original ran through a stand-in, which gets values right but not every dtype.
    dtypes: bool = False
    #: The input has an unusual dtype or device, which the result may now follow.
    follows_input: bool = False
    #: The versions draw other random numbers here, so only shapes are compared.
    values: bool = False
    byte_masks: bool = False
    #: A Python number may become a tensor.
    numbers: bool = False
    traits: Collection[Trait] = ()
    #: Where the original does not even agree with itself.
    unstable: Collection[Where] = ()


@dataclass
class Contrast:
    """What comparing snapshots showed."""

    differences: list[ValuesDiffer] = field(default_factory=list)
    caveats: set[Caveat] = field(default_factory=set)
    largest_error: float = 0.0

    def __add__(self, other: Contrast) -> Contrast:
        largest = max(self.largest_error, other.largest_error)
        return Contrast(self.differences + other.differences, self.caveats | other.caveats, largest)


def contrast(old: Snapshot, new: Snapshot, leniency: Leniency, precise: Snapshot | None = None) -> Contrast:
    """`precise` is the original's run in float64, which tells rounding from a real difference."""
    comparer, replaced = _Comparer(leniency), _replaced_functions(old, new)
    if replaced:
        comparer.found.caveats.add(Caveat.FUNCTION_REPLACED)
    for where in {**old, **new}:
        if where not in leniency.unstable and where not in replaced:
            before, after = old.get(where), new.get(where)
            if aspect := comparer.aspect(before, after, precise.get(where) if precise else None):
                comparer.found.differences.append(ValuesDiffer(where, aspect, before, after))
    return comparer.found


class _Comparer:
    def __init__(self, leniency: Leniency) -> None:
        self.leniency = leniency
        self.found = Contrast()

    def aspect(self, old: Leaf | None, new: Leaf | None, precise: Leaf | None) -> Aspect | Trait | Element | None:
        """The first in which the two differ."""
        if old is None or new is None:
            return Aspect.PRESENCE
        if not isinstance(old, Numbers) or not isinstance(new, Numbers):
            return None if old == new or (isinstance(old, StandIn) and isinstance(new, StandIn)) else Aspect.KIND
        if self.leniency.numbers and (old.holder, new.holder) == (Holder.NUMBER, Holder.TENSOR) and not new.shape:
            return self._element(old, new, precise)
        return self._form(old, new) or self._trait(old, new) or self._element(old, new, precise)

    def _form(self, old: Numbers, new: Numbers) -> Aspect | None:
        became_tensor = (old.holder, new.holder) == (Holder.ARRAY, Holder.TENSOR)
        if became_tensor:
            self.found.caveats.add(Caveat.BECAME_TENSOR)
        elif old.holder is not new.holder and not (self.leniency.dtypes and not old.shape):
            return Aspect.KIND
        if old.shape != new.shape:
            return Aspect.SHAPE
        if old.dtype != new.dtype and not self._allows_dtypes(old.dtype, new.dtype, became_tensor):
            return Aspect.DTYPE
        return None

    def _allows_dtypes(self, old: str, new: str, became_tensor: bool) -> bool:
        if self.leniency.byte_masks and (old, new) == ("uint8", "bool"):
            self.found.caveats.add(Caveat.BECAME_BOOLEAN)
            return True
        if self.leniency.follows_input and old in TOLERANCES and new in TOLERANCES:
            self.found.caveats.add(Caveat.FOLLOWS_INPUT)
            return True
        return (self.leniency.dtypes or became_tensor) and (old in TOLERANCES) == (new in TOLERANCES)

    def _trait(self, old: Numbers, new: Numbers) -> Trait | None:
        """Only tensors have traits, so none is compared where a value became one."""
        for trait, before in old.traits.items():
            after = new.traits.get(trait, before)
            if after == before or trait in self.leniency.traits:
                continue
            if trait is Trait.DEVICE and self.leniency.follows_input and after != "cpu":
                self.found.caveats.add(Caveat.FOLLOWS_INPUT)
                continue
            return trait
        return None

    def _element(self, old: Numbers, new: Numbers, precise: Leaf | None) -> Element | None:
        if old.data == new.data and old.stored_as == new.stored_as:
            return None
        if self.leniency.values:
            self.found.caveats.add(Caveat.FOLLOWS_INPUT)
            return None
        before, after = _elements(old), _elements(new)
        exact = _elements(precise) if isinstance(precise, Numbers) and precise.shape == old.shape else None
        is_wrong = _beyond_rounding(before, after, self._tolerance(old, new), exact)
        if not is_wrong.any():
            self.found.largest_error = max(self.found.largest_error, float(_errors(before, after).max(initial=0)))
            return None
        at = int(np.argmax(is_wrong))
        has_index = before.size == np.prod(old.shape) and before.size > 1
        index = tuple(int(each) for each in np.unravel_index(at, old.shape)) if has_index else None
        return Element(before[at].item(), after[at].item(), index)

    def _tolerance(self, old: Numbers, new: Numbers) -> float:
        if old.dtype not in TOLERANCES:
            return 0
        tolerance = max(TOLERANCES[old.dtype], TOLERANCES.get(new.dtype, 0))
        may_pass_through_float32 = self.leniency.follows_input or self.leniency.dtypes or old.holder is Holder.NUMBER
        return max(tolerance, TOLERANCES["float32"]) if may_pass_through_float32 else tolerance


def _beyond_rounding(before: Any, after: Any, tolerance: float, exact: Any | None) -> Any:
    """For each element, whether it differs."""
    magnitudes = np.abs(np.nan_to_num(before, nan=0, posinf=0, neginf=0))
    # One huge entry, such as a mask's -1e9, must not hide errors in the others.
    scale = np.maximum(magnitudes, np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 0)
    is_wrong = _errors(before, after) > tolerance * (5 * scale + 0.05)
    if is_wrong.any() and tolerance and exact is not None:
        allowed = _ROUNDING_FACTOR * _errors(exact, before).max()
        is_wrong &= ~(np.isfinite(allowed) & (allowed < 1e-2 * scale.max()) & (_errors(exact, after) <= allowed))
    return is_wrong


def _replaced_functions(old: Snapshot, new: Snapshot) -> set[Where]:
    """Each `autograd.Function` instance that is gone, its parts, and the new values that are named after it."""
    found = set()
    for gone in (where for where, leaf in old.items() if _is_old_function(leaf)):
        if not _is_old_function(new.get(gone)):
            stem = gone.name + gone.steps
            found |= {
                each for each in old if each.part is gone.part and f"{each.name}{each.steps}.".startswith(f"{stem}.")
            }
            added = (each for each in new.keys() - old.keys() if each.part is gone.part)
            found |= {each for each in added if (each.name + each.steps).startswith(stem.removesuffix("']"))}
    return found


def _is_old_function(leaf: Leaf | None) -> bool:
    return isinstance(leaf, Composite) and leaf.is_old_function


def is_tensor(leaf: Leaf | None) -> bool:
    return isinstance(leaf, Numbers) and leaf.holder is Holder.TENSOR


def results_of(snapshot: Snapshot) -> list[Leaf]:
    return [leaf for where, leaf in snapshot.items() if where.part is Part.RESULT]


def is_all_nan(snapshot: Snapshot) -> bool:
    """Whether the result is nothing but NaN, on which any two versions would agree."""
    results = [leaf for leaf in results_of(snapshot) if isinstance(leaf, Numbers) and leaf.data]
    return bool(results) and all(leaf.dtype in TOLERANCES and np.isnan(_elements(leaf)).all() for leaf in results)


def is_all_zero(gradients: Snapshot | None) -> bool:
    leaves = gradients.values() if gradients else ()
    return bool(leaves) and not any(_elements(leaf).any() for leaf in leaves if isinstance(leaf, Numbers))


def _elements(leaf: Numbers) -> Any:
    values = np.frombuffer(leaf.data, dtype=leaf.stored_as)
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _errors(first: Any, second: Any) -> Any:
    """Zero where both are the same infinity or both NaN; infinite where only one is."""
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf)
    return np.where((first == second) | (np.isnan(first) & np.isnan(second)), 0, errors)
