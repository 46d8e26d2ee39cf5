"""Compares two snapshots, value by value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from torchlift.verify.judge.leniency import Leniency
from torchlift.verify.judge.reasons import Aspect, Caveat, Element, ValuesDiffer
from torchlift.verify.judge.rounding import GROSS, TOLERANCES, beyond_rounding, elements, errors
from torchlift.verify.worker.protocol.snapshots import (
    Composite,
    Holder,
    Leaf,
    Literal,
    Numbers,
    Opaque,
    Part,
    Snapshot,
    StandIn,
    Trait,
    UnstatedDimension,
    Where,
)

_BUFFERS = "._buffers.keys()"


@dataclass
class Contrast:
    """What comparing snapshots showed."""

    differences: list[ValuesDiffer] = field(default_factory=list)
    caveats: set[Caveat] = field(default_factory=set)
    largest_error: float = 0.0

    def __add__(self, other: Contrast) -> Contrast:
        largest = max(self.largest_error, other.largest_error)
        return Contrast(self.differences + other.differences, self.caveats | other.caveats, largest)


def contrast(old: Snapshot, new: Snapshot, leniency: Leniency, precise: Sequence[Snapshot] | None = None) -> Contrast:
    """`precise` are the original's runs in float64, which tell rounding from a real difference.

    None means that they were not tried; an empty list, that the original cannot run so.
    """
    if old == new and not any(isinstance(leaf, Opaque) for leaf in old.values()):  # as most are
        return Contrast()
    comparer, replaced = _Comparer(leniency, precise), _replaced_functions(old, new)
    if replaced:
        comparer.found.caveats.add(Caveat.FUNCTION_REPLACED)
    for where in {**old, **new}:
        if where not in leniency.unstable and where not in replaced and not _lists_former_numbers(where, old, new):
            before, after = old.get(where), new.get(where)
            if aspect := comparer.aspect(where, before, after):
                comparer.found.differences.append(ValuesDiffer(where, aspect, before, after))
    return comparer.found


class _Comparer:
    def __init__(self, leniency: Leniency, precise: Sequence[Snapshot] | None) -> None:
        self.leniency, self.precise = leniency, precise
        self.found = Contrast()

    def aspect(self, where: Where, old: Leaf | None, new: Leaf | None) -> Aspect | Trait | Element | None:
        """The first in which the two differ."""
        if old is None or new is None:
            return Aspect.PRESENCE
        if isinstance(old, Opaque) and where.part is Part.RESULT:
            self.found.caveats.add(Caveat.OPAQUE)
        if isinstance(old, Composite) and isinstance(new, Composite) and self.leniency.frees_form(where):
            old = replace(old, same_as=new.same_as)
        if isinstance(old, UnstatedDimension):
            return None if self._means_the_same(where, old, new) else Aspect.KIND
        if not isinstance(old, Numbers) or not isinstance(new, Numbers):
            return None if self._is_alike(old, new) else Aspect.KIND
        if became_tensor(old, new):
            if self.leniency.numbers:
                return self._element(where, old, new)
            if self.leniency.is_own_state(where) and not new.traits[Trait.REQUIRES_GRAD]:
                self.found.caveats.add(Caveat.STATE_AS_TENSOR)
                return self._element(where, old, new)
        if _became_float(old, new) and (self.leniency.arrays or _is_stored(where)):
            self.found.caveats.add(Caveat.BECAME_FLOAT)
            return self._element(where, old, new)
        return self._form(where, old, new) or self._element(where, old, new) or self._trait(where, old, new)

    def _means_the_same(self, where: Where, old: UnstatedDimension, new: Leaf) -> bool:
        if not isinstance(new, Numbers) or new.holder is not Holder.NUMBER:
            return isinstance(new, UnstatedDimension)
        if old.ranks:
            stated = int(elements(new)[0])
            return all(stated in (_usual_dimension(rank), _usual_dimension(rank) - rank) for rank in old.ranks)
        if old.was_built_before:  # whatever built it has a verdict of its own
            self.found.caveats.add(Caveat.SOFTMAX_NOT_CALLED)
        return old.was_built_before or self.leniency.may_state_dimension(where)

    def _is_alike(self, old: Leaf, new: Leaf) -> bool:
        if isinstance(old, Composite) and isinstance(new, Composite) and Trait.PYTHON_TYPE in self.leniency.traits:
            return old.length == new.length
        return old == new or (isinstance(old, StandIn) and isinstance(new, StandIn))

    def _form(self, where: Where, old: Numbers, new: Numbers) -> Aspect | None:
        is_free = self.leniency.frees_form(where)
        was_array = (old.holder, new.holder) == (Holder.ARRAY, Holder.TENSOR) and (self.leniency.arrays or is_free)
        if was_array:
            self.found.caveats.add(Caveat.BECAME_TENSOR)
        if is_free and (old.holder, old.dtype) != (new.holder, new.dtype):
            self.found.caveats.add(Caveat.CALLERS_AGREE)
        is_scalar_of_any_kind = (self.leniency.dtypes or is_free) and not old.shape
        if old.holder is not new.holder and not was_array and not is_scalar_of_any_kind:
            return Aspect.KIND
        if old.shape != new.shape:
            return Aspect.SHAPE
        has_new_holder = old.holder is not new.holder
        if old.dtype != new.dtype and not self._allows_dtypes(old.dtype, new.dtype, has_new_holder):
            return Aspect.DTYPE
        return None

    def _allows_dtypes(self, old: str, new: str, has_new_holder: bool) -> bool:
        if self.leniency.byte_masks and (old, new) == ("uint8", "bool"):
            self.found.caveats.add(Caveat.BECAME_BOOLEAN)
            return True
        if self.leniency.may_widen and (old, new) == ("float32", "float64"):
            self.found.caveats.add(Caveat.WIDENED)
            return True
        if self.leniency.follows_input and old in TOLERANCES and new in TOLERANCES:
            self.found.caveats.add(self.leniency.follows_input)
            return True
        return (self.leniency.dtypes or has_new_holder) and (old in TOLERANCES) == (new in TOLERANCES)

    def _trait(self, where: Where, old: Numbers, new: Numbers) -> Trait | None:
        """None is compared where a value became a tensor."""
        if old.traits == new.traits or old.holder is not new.holder:
            return None
        for trait, before in old.traits.items():
            after = new.traits.get(trait, before)
            # A write that autograd no longer counts makes nothing raise that ran before.
            if after == before or self.leniency.ignores(where, trait) or (trait is Trait.IS_WRITTEN and before):
                continue
            caveat = self.leniency.excuse(where, trait, old, new)
            if caveat is None:
                return trait
            self.found.caveats.add(caveat)
        return None

    def _element(self, where: Where, old: Numbers, new: Numbers) -> Element | None:
        if old.data == new.data and old.stored_as == new.stored_as:
            return None
        if self.leniency.values:
            self.found.caveats.add(Caveat.FOLLOWS_INPUT)
            return None
        before, after = elements(old), elements(new)
        leaves = (each.get(where) for each in self.precise or ())
        precise = [elements(each) for each in leaves if isinstance(each, Numbers) and each.shape == old.shape]
        is_rough, tolerance = self.leniency.is_rough, self._tolerance(old, new)
        if tolerance and is_rough and self.precise is not None and not precise:
            tolerance = GROSS
        is_wrong = beyond_rounding(before, after, tolerance, precise, is_rough=is_rough)
        is_owed = np.isfinite(before) if self.leniency.may_overflow else np.ones(before.shape, bool)
        if not (is_wrong & is_owed).any():
            if not is_rough:
                error = float(errors(before, after)[is_owed].max(initial=0))
                self.found.largest_error = max(self.found.largest_error, error)
            return None
        at = int(np.argmax(is_wrong & is_owed))
        has_index = before.size == np.prod(old.shape) and before.size > 1
        index = tuple(int(each) for each in np.unravel_index(at, old.shape)) if has_index else None
        return Element(before[at].item(), after[at].item(), index)

    def _tolerance(self, old: Numbers, new: Numbers) -> float:
        if old.dtype not in TOLERANCES:
            return 0
        tolerance = max(
            TOLERANCES[old.dtype], TOLERANCES.get(new.dtype, 0), TOLERANCES.get(self.leniency.half or "", 0)
        )
        leniency = self.leniency
        if leniency.follows_input or leniency.dtypes or leniency.own_state or old.holder is Holder.NUMBER:
            return max(tolerance, TOLERANCES["float32"])  # it may have passed through that
        return tolerance


def _usual_dimension(rank: int) -> int:
    return 0 if rank in (0, 1, 3) else 1


def became_tensor(old: Leaf | None, new: Leaf | None) -> bool:
    """From a Python number."""
    if not isinstance(old, Numbers) or not isinstance(new, Numbers):
        return False
    return (old.holder, new.holder) == (Holder.NUMBER, Holder.TENSOR) and not new.shape


def _lists_former_numbers(where: Where, old: Snapshot, new: Snapshot) -> bool:
    """Whether a module's buffers only gained attributes that were numbers. Each of those is judged in its own place."""
    before, after = old.get(where), new.get(where)
    if not where.steps.endswith(_BUFFERS) or not isinstance(before, Literal) or not isinstance(after, Literal):
        return False
    had, has = (set(re.findall(r"\w+", each.text)) for each in (before, after))
    module = where._replace(steps=where.steps.removesuffix(_BUFFERS))
    added = (module.then(f".{name}") for name in has - had)
    return had <= has and all(became_tensor(old.get(each), new.get(each)) for each in added)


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
    return bool(results) and all(leaf.dtype in TOLERANCES and np.isnan(elements(leaf)).all() for leaf in results)


def _is_stored(where: Where) -> bool:
    """In a global or on `self`, after any call."""
    if where.part in (Part.AFTER_SECOND, Part.LATER):
        return where.name != "result" and not where.name.isdigit()
    return where.part in (Part.GLOBAL, Part.SELF)


def _became_float(old: Numbers, new: Numbers) -> bool:
    """NumPy's float64 is a subclass of Python's float."""
    are_doubles = old.stored_as == new.stored_as and old.dtype == "float64" and not old.shape
    return are_doubles and (old.holder, new.holder) == (Holder.ARRAY, Holder.NUMBER)
