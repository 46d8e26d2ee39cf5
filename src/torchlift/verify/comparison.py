"""Compares what two calls did."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Leaf = dict[str, Any]
Snapshot = dict[str, Leaf]

#: Relative to the largest value in the tensor.
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 2e-2,
    "float32": 2e-5,
    "float64": 1e-9,
    "complex64": 2e-5,
    "complex128": 1e-9,
}
BECAME_TENSOR = "a NumPy value became a tensor of the same value"
FOLLOWS_INPUT = "what was fixed as float32 on the CPU now follows its input's dtype, device and layout"
BECAME_BOOLEAN = "a uint8 mask became boolean"
FUNCTION_REPLACED = "what replaces an instance of an `autograd.Function`, which cannot be called, was not compared"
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
    requires_grad: bool = False
    byte_masks: bool = False
    #: A Python number may become a tensor.
    numbers: bool = False
    #: Paths at which the original does not even agree with itself.
    unstable: Collection[str] = ()


@dataclass
class Comparison:
    #: What differs, by path.
    differences: dict[str, str] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    largest_error: float = 0.0

    def add(self, old: Snapshot, new: Snapshot, leniency: Leniency, precise: Snapshot | None = None) -> None:
        """`precise` is the original's run in float64, which tells rounding from a real difference."""
        replaced = _replaced_functions(old, new)
        self.notes |= {FUNCTION_REPLACED} if replaced else set()
        for path in {**old, **new}:
            if path in leniency.unstable or path in replaced:
                continue
            if path not in old or path not in new:
                self.differences[path] = f"{path} {'is new' if path in new else 'is gone'}"
            elif difference := self._leaves(old[path], new[path], leniency, (precise or {}).get(path)):
                self.differences[path] = f"{path} {difference}"

    @property
    def first(self) -> str | None:
        return next(iter(self.differences.values()), None)

    def _leaves(self, old: Leaf, new: Leaf, leniency: Leniency, precise: Leaf | None) -> str | None:
        if "data" not in old or "data" not in new:
            is_same = old == new or old["type"] == new["type"] == "stub"
            return None if is_same else f"was {_shown(old)} and is {_shown(new)}"
        if leniency.numbers and (old["type"], new["type"]) == ("number", "tensor") and not new["shape"]:
            return self._values(old, new, leniency, precise)
        became_tensor = (old["type"], new["type"]) == ("array", "tensor")
        if old["type"] != new["type"] and not became_tensor and not (leniency.dtypes and not old["shape"]):
            return f"was {_shown(old)} and is {_shown(new)}"
        if became_tensor:
            self.notes.add(BECAME_TENSOR)
        if old["shape"] != new["shape"]:
            return f"had the shape {list(old['shape'])} and has {list(new['shape'])}"
        if old["dtype"] != new["dtype"] and not self._allows_dtypes(
            old["dtype"], new["dtype"], leniency, became_tensor
        ):
            return f"was {old['dtype']} and is {new['dtype']}"
        if old.get("device", new.get("device")) != new.get("device", old.get("device")):
            if not leniency.follows_input or new["device"] == "cpu":
                return f"was on {old['device']} and is on {new['device']}"
            self.notes.add(FOLLOWS_INPUT)
        if old.get("grad", new.get("grad")) != new.get("grad", old.get("grad")) and not leniency.requires_grad:
            return "now carries a gradient" if new["grad"] else "no longer carries a gradient"
        return self._values(old, new, leniency, precise)

    def _allows_dtypes(self, old: str, new: str, leniency: Leniency, became_tensor: bool) -> bool:
        are_floating = old in TOLERANCES, new in TOLERANCES
        if leniency.byte_masks and (old, new) == ("uint8", "bool"):
            self.notes.add(BECAME_BOOLEAN)
            return True
        if leniency.follows_input and all(are_floating):
            self.notes.add(FOLLOWS_INPUT)
            return True
        return (leniency.dtypes or became_tensor) and are_floating[0] == are_floating[1]

    def _values(self, old: Leaf, new: Leaf, leniency: Leniency, precise: Leaf | None) -> str | None:
        if old["data"] == new["data"] and old["stored"] == new["stored"]:
            return None
        if leniency.values:
            self.notes.add(FOLLOWS_INPUT)
            return None
        before, after = _numbers(old), _numbers(new)
        dtypes = [
            old["dtype"],
            new["dtype"],
            *["float32"] * (leniency.follows_input or leniency.dtypes or old["type"] == "number"),
        ]
        tolerance = max(TOLERANCES.get(dtype, 0) for dtype in dtypes) if old["dtype"] in TOLERANCES else 0
        errors = _errors(before, after)
        magnitudes = np.abs(np.nan_to_num(before, nan=0, posinf=0, neginf=0))
        # One huge entry, such as a mask's -1e9, must not hide errors in the others.
        scale = np.maximum(magnitudes, np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 0)
        is_wrong = errors > tolerance * (5 * scale + 0.05)
        if is_wrong.any() and tolerance and precise is not None and precise.get("shape") == old["shape"]:
            exact = _numbers(precise)
            allowed = _ROUNDING_FACTOR * _errors(exact, before).max()
            is_wrong &= ~(np.isfinite(allowed) & (allowed < 1e-2 * scale.max()) & (_errors(exact, after) <= allowed))
        if not is_wrong.any():
            self.largest_error = max(self.largest_error, float(errors.max(initial=0)))
            return None
        at = int(np.argmax(is_wrong))
        is_whole = before.size == np.prod(old["shape"]) and before.size > 1
        where = f"at {[int(each) for each in np.unravel_index(at, old['shape'])]} " if is_whole else ""
        return f"{where}was {before[at].item():.6g} and is {after[at].item():.6g}"


def _replaced_functions(old: Snapshot, new: Snapshot) -> set[str]:
    """The paths of each `autograd.Function` instance that is gone, and of the new values that are named after it."""
    found = set()
    for gone, leaf in old.items():
        if leaf["type"] == "old function" and new.get(gone, {}).get("type") != "old function":
            found |= {path for path in old if f"{path}.".startswith(f"{gone}.")}
            found |= {path for path in new.keys() - old.keys() if path.startswith(gone.removesuffix("']"))}
    return found


def is_all_nan(snapshot: Snapshot) -> bool:
    """Whether the result is nothing but NaN, on which any two versions would agree."""
    results = [leaf for path, leaf in snapshot.items() if path.startswith("result") and leaf.get("data")]
    return bool(results) and all(leaf["dtype"] in TOLERANCES and np.isnan(_numbers(leaf)).all() for leaf in results)


def is_all_zero(gradients: Snapshot | None) -> bool:
    return bool(gradients) and not any(_numbers(leaf).any() for leaf in (gradients or {}).values() if "data" in leaf)


def _numbers(leaf: Leaf) -> Any:
    values = np.frombuffer(leaf["data"], dtype=leaf["stored"])
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _errors(first: Any, second: Any) -> Any:
    """Zero where both are the same infinity or both NaN; infinite where only one is."""
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf)
    return np.where((first == second) | (np.isnan(first) & np.isnan(second)), 0, errors)


def _shown(leaf: Leaf) -> str:
    names = {"tensor": "a tensor", "array": "a NumPy value", "number": "a Python number", "stub": "a stand-in"}
    return names.get(leaf["type"]) or str(leaf["value"])[:60]
