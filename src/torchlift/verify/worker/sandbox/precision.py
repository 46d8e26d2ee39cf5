"""How exactly float32 is computed, and whether a call passes through half precision."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

import torch

from .devices import FunctionMode, tensors_in

_HALVES = {"torch.float16": "float16", "torch.bfloat16": "bfloat16"}


def _switches() -> list[Any]:
    """Each has `fp32_precision`, from torch 2.9 on."""
    backends = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return []
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    return [backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]


def use_full() -> None:
    """Through the old setters and the new, since torch raises on reading one that disagrees with the other."""
    # An old torch has no TF32, and the code may have frozen these flags.
    with contextlib.suppress(AttributeError, RuntimeError):
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
    for each in _switches():
        with contextlib.suppress(RuntimeError):
            each.fp32_precision = "ieee"


def _uses_tf32() -> bool:
    switches = _switches()[:3]
    if switches:
        return any(each.fp32_precision == "tf32" for each in switches)
    return bool(torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)


class HalfWatch(FunctionMode):  # type: ignore[misc]
    """Tells of each half-precision dtype that an operation gives. TF32 rounds as float16 does."""

    def __init__(self, listener: Callable[[str], None]) -> None:
        super().__init__()
        self.listener = listener

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        for each in tensors_in(result):
            half = _HALVES.get(str(each.dtype)) or ("float16" if each.is_cuda and _uses_tf32() else None)
            if half:
                self.listener(half)
        return result
