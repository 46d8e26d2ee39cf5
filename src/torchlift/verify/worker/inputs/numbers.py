"""What made-up arrays hold, in each style. `random` is a seeded NumPy generator."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..protocol.inputs import SIDE, Values

_SHARE_SET = {Values.NEGATIVE: 0, Values.ZERO: 0, Values.POSITIVE: 1, Values.LARGE_POSITIVE: 1}
#: As multiples of the level.
_NEIGHBOURS = (1, 1.001, 0.999, -1, 2, 0.5)


def mask(random: Any, shape: tuple[int, ...], values: Values) -> Any:
    drawn = np.array(random.random_sample(shape) < _SHARE_SET.get(values, 0.5))
    return _with_zero_row(drawn) if values is Values.ZERO_ROW else drawn


def indices(random: Any, shape: tuple[int, ...], values: Values, level: float) -> Any:
    """Small, so that they can index any made-up dimension."""
    drawn = np.array(random.randint(0, 3, shape))
    if values is Values.FULL:
        return np.full(shape, SIDE)
    if values is Values.PLANTED_IN_INTEGERS:
        drawn.reshape(-1)[::3] = level
    elif values is Values.ZERO_ROW:
        return _with_zero_row(drawn)
    return drawn * (values is not Values.ZERO)


def integers(random: Any, shape: tuple[int, ...], values: Values, dtype: str) -> Any:
    """In the place of floats."""
    if values is Values.UNIT:
        return random.randint(0, 2, shape)
    if values is Values.ZERO:
        return np.zeros(shape, "int64")
    if dtype != "uint8":
        return random.randint(-3, 4, shape)
    drawn = np.array(random.randint(0, 256, shape))
    drawn.reshape(-1)[-1:] = 255
    return drawn


def floats(random: Any, shape: tuple[int, ...], values: Values, level: float) -> Any:
    normal = np.array(random.standard_normal(shape), dtype="float32").astype("float64")
    if values is Values.NORMAL:
        return normal
    unit = 0.05 + 0.9 / (1 + np.exp(-normal))
    step = abs(level) or 1
    whole = {
        Values.POSITIVE: lambda: np.abs(normal) + 0.1,
        Values.NEGATIVE: lambda: -(np.abs(normal) + 0.1),
        Values.UNIT: lambda: unit,
        Values.ZERO: lambda: np.zeros(shape),
        Values.ZERO_ROW: lambda: _with_zero_row(normal),
        Values.TIES: lambda: _with_ties(normal),
        Values.LARGE: lambda: np.sign(normal) * (60 + 40 * np.minimum(np.abs(normal), 1.5)),
        Values.LARGE_POSITIVE: lambda: 200 + 300 * unit,
        Values.TINY: lambda: normal * 1e-6,
        Values.OFFSET: lambda: normal + level,
        Values.AT: lambda: np.full(shape, float(level)),
        Values.ABOVE: lambda: level + step * unit / 4,
        Values.BELOW: lambda: level - step * unit / 4,
    }
    if values in whole:
        return np.array(whole[values]())  # type: ignore[no-untyped-call]
    flat = normal.reshape(-1)
    if values is Values.PLANTED:
        flat[::2] = np.resize(np.array(_NEIGHBOURS) * level, flat[::2].size)
    elif values in (Values.WITH_NAN, Values.WITH_INFINITY) and flat.size:
        flat[min(1, flat.size - 1)] = np.nan if values is Values.WITH_NAN else -np.inf
    elif values is Values.TWIN_ROWS and shape and shape[0] > 1:
        normal[1] = normal[0]
    elif values is Values.WITH_OWN_NAN and flat.size:
        flat[random.randint(flat.size)] = np.nan
    return normal


def _with_ties(normal: Any) -> Any:
    rounded = np.array(np.round(normal * 2) / 2)
    if rounded.ndim > 1 and rounded.size:
        rounded[..., 0] = 1
    return rounded


def _with_zero_row(array: Any) -> Any:
    if array.size:
        array[0 if array.ndim else ...] = 0
    return array
