"""Makes torch draw from NumPy's generator, whose stream is the same in every version. For `--old-python` only."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import torch


def install() -> None:
    tensor = torch.Tensor
    tensor.normal_ = lambda x, mean=0.0, std=1.0: _filled(x, np.random.standard_normal(x.shape) * std + mean)
    tensor.uniform_ = lambda x, low=0.0, high=1.0: _filled(x, np.random.random_sample(x.shape) * (high - low) + low)
    tensor.bernoulli_ = lambda x, p=0.5: _filled(x, np.random.random_sample(x.shape) < _as_numbers(p))
    tensor.bernoulli = torch.bernoulli = lambda p: torch.zeros_like(p).bernoulli_(p)
    for name, fill in (("randn", "normal_"), ("rand", "uniform_")):
        setattr(torch, name, _factory(torch.zeros, fill))
        setattr(torch, name + "_like", _factory(torch.zeros_like, fill))
    torch.randperm = lambda count, **_: torch.from_numpy(np.random.permutation(count))
    torch.nn.functional.dropout = _dropout


def _as_numbers(value: Any) -> Any:
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value


def _filled(tensor: Any, values: Any) -> Any:
    return tensor.copy_(torch.from_numpy(np.array(values, dtype="float64")))


def _factory(zeros: Callable[..., Any], fill: str) -> Callable[..., Any]:
    def make(*size: Any, requires_grad: bool = False, **options: Any) -> Any:
        return getattr(zeros(*size, **options), fill)().requires_grad_(requires_grad)

    return make


def _dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if not training or p == 0:
        return input
    kept = torch.zeros_like(input).bernoulli_(1 - p) / max(1 - p, 1e-9)
    return input.mul_(kept) if inplace else input * kept
