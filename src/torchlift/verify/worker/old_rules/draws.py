"""Makes Python's and NumPy's samplers draw from torch's generator, on the lines of a repair that means them to."""

from __future__ import annotations

import functools
import random
from typing import Any, Callable

import numpy as np
import torch


def install(is_meant: Callable[[], bool]) -> None:
    """Before the project is loaded, since it may import the names."""
    for owner, samplers in ((random, _PYTHON), (np.random, _NUMPY)):
        for name, from_torch in samplers.items():
            setattr(owner, name, _switching(getattr(owner, name), from_torch, is_meant))


def _switching(real: Any, from_torch: Any, is_meant: Callable[[], bool]) -> Any:
    @functools.wraps(real)
    def sampler(*arguments: Any, **options: Any) -> Any:
        return (from_torch if is_meant() else real)(*arguments, **options)

    return sampler


def _drawn(draw: Any, size: Any) -> Any:
    """A Python number or an array, as the real sampler gives."""
    return draw(()).item() if size is None else draw(size, dtype=torch.float64).numpy()


def _uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + (high - low) * _drawn(torch.rand, size)


def _normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + scale * _drawn(torch.randn, size)


_PYTHON: dict[str, Any] = {
    "random": _uniform,
    "uniform": _uniform,
    "gauss": lambda mu=0.0, sigma=1.0: _normal(mu, sigma),
    "normalvariate": lambda mu=0.0, sigma=1.0: _normal(mu, sigma),
}
_NUMPY: dict[str, Any] = {
    "random": lambda size=None: _uniform(size=size),
    "random_sample": lambda size=None: _uniform(size=size),
    "rand": lambda *sizes: _uniform(size=sizes or None),
    "uniform": _uniform,
    "standard_normal": lambda size=None: _normal(size=size),
    "randn": lambda *sizes: _normal(size=sizes or None),
    "normal": _normal,
    "beta": lambda a, b: torch.distributions.Beta(float(a), float(b)).sample().item(),
}
