"""Tells a wrong number from a rounding error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlift.verify.worker.protocol.snapshots import Numbers

#: Relative to the size of a value.
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 2e-2,
    "float32": 2e-5,
    "float64": 1e-9,
    "complex64": 2e-5,
    "complex128": 1e-9,
}
#: A result may be this much further from a float64 run than the original's is.
_ROUNDING_FACTOR = 4
#: The tolerance on a rough input, where no float64 run shows how large its rounding errors are.
GROSS = 0.05


def beyond_rounding(before: Any, after: Any, tolerance: float, precise: Sequence[Any], *, is_rough: bool) -> Any:
    """For each element, whether it differs.

    `precise` are the original's results in float64: on the same input, then on inputs that are off by a rounding error.
    """
    magnitudes = np.abs(np.nan_to_num(before, nan=0, posinf=0, neginf=0))
    # One huge entry, such as a mask's -1e9, must not hide errors in the others.
    scale = np.maximum(magnitudes, np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 0)
    is_wrong = errors(before, after) > tolerance * (5 * scale + 0.05)
    if not is_wrong.any() or not tolerance or not precise:
        return is_wrong
    exact, *nearby = precise
    own_errors = np.concatenate([errors(exact, each) for each in (before, *nearby)])
    allowed = _ROUNDING_FACTOR * float(own_errors[np.isfinite(own_errors)].max(initial=0))
    if not is_rough and allowed >= 1e-2 * scale.max():  # the original does something else in float64
        return is_wrong
    return is_wrong & (errors(exact, after) > allowed)


def elements(leaf: Numbers) -> Any:
    values = np.frombuffer(leaf.data, dtype=leaf.stored_as)
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def errors(first: Any, second: Any) -> Any:
    """Zero where both are the same infinity or both NaN; infinite where only one is."""
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf)
    return np.where((first == second) | (np.isnan(first) & np.isnan(second)), 0, distances)
