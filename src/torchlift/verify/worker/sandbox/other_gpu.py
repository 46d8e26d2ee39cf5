"""Runs code that was written for CUDA on an accelerator of another kind, such as a Mac's GPU."""

from __future__ import annotations

from typing import Any

import torch

from .devices import FakeCuda, unwatched


class CudaElsewhere(FakeCuda):
    """The project sees CUDA. Its tensors really move, so it is torch that refuses a mix of devices."""

    def __init__(self, project: str, kind: str) -> None:
        super().__init__(project, pretends=True)
        self.kind = kind

    def is_on_gpu(self, tensor: Any) -> bool:
        with unwatched():
            return bool(tensor.device.type == self.kind)

    def _moved(self, tensor: Any, to_cuda: bool, *, is_new: bool = False) -> Any:
        self.was_used |= to_cuda
        with unwatched():
            return tensor.to(self.kind if to_cuda else "cpu")

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "cuda":
            return self._moved(args[0], True)
        if name == "__get__" and getattr(function.__self__, "__name__", "") == "is_cuda":
            return self.is_on_gpu(args[0])
        if name == "type" and args[1:] and self._on_cpu(args[1])[1]:
            return self._moved(function(args[0].cpu(), self._on_cpu(args[1])[0]), True)
        if name == "to" and args[1:]:
            args = (args[0], self._in_place_of_cuda(args[1]), *args[2:])
        if kwargs.get("device") is not None:
            kwargs["device"] = self._in_place_of_cuda(kwargs["device"])
        return function(*args, **kwargs)

    def _in_place_of_cuda(self, target: Any) -> Any:
        is_cuda = isinstance(target, (str, torch.device)) and str(target).startswith("cuda")
        self.was_used |= is_cuda
        return self.kind if is_cuda else target
