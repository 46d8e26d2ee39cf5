"""Makes torch draw from NumPy's generator, whose stream is the same in every version. For `--old-python` only."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import torch


def install() -> None:
    torch.Tensor.normal_, torch.Tensor.uniform_, torch.Tensor.bernoulli_ = _normal, _uniform, _bernoulli
    torch.Tensor.bernoulli = torch.bernoulli = lambda p, **_: _bernoulli(torch.zeros_like(p), p)
    for name, fill in (("randn", "normal_"), ("rand", "uniform_")):
        setattr(torch, name, _factory(torch.zeros, fill))
        setattr(torch, name + "_like", _factory(torch.zeros_like, fill))
    torch.randperm = lambda count, **_: torch.from_numpy(np.random.permutation(count))
    torch.nn.functional.dropout = _dropout


def _normal(x: Any, mean: float = 0.0, std: float = 1.0, **_: Any) -> Any:
    return _filled(x, np.random.standard_normal(x.shape) * std + mean)


def _uniform(x: Any, low: float = 0.0, to: float = 1.0, **named: Any) -> Any:
    low = named.get("from", low)
    return _filled(x, np.random.random_sample(x.shape) * (to - low) + low)


def _bernoulli(x: Any, p: Any = 0.5, **_: Any) -> Any:
    chance = p.detach().cpu().numpy() if isinstance(p, torch.Tensor) else p
    return _filled(x, np.random.random_sample(x.shape) < chance)


def _filled(tensor: Any, values: Any) -> Any:
    return tensor.copy_(torch.from_numpy(np.array(values, dtype="float64")))


def _factory(zeros: Callable[..., Any], fill: str) -> Callable[..., Any]:
    def make(*size: Any, requires_grad: bool = False, generator: Any = None, **options: Any) -> Any:
        return getattr(zeros(*size, **options), fill)().requires_grad_(requires_grad)

    return make


def _dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if not training or p == 0:
        return input
    kept = torch.zeros_like(input).bernoulli_(1 - p) / max(1 - p, 1e-9)
    return input.mul_(kept) if inplace else input * kept
