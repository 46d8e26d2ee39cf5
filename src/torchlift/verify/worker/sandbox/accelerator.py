"""The machine's accelerator, of whatever kind. `torch.accelerator` is too new, and has no generator."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

import torch

from ..protocol.jobs import Device
from ..protocol.replies import Accelerator


@functools.lru_cache(maxsize=None)
def built_for() -> str | None:
    """Starts nothing, so it may be asked before a fork. A backend from outside torch comes first, as it does there."""
    outside = getattr(torch._C, "_get_privateuse1_backend_name", lambda: "")()
    if outside and hasattr(torch, outside):
        return str(outside)
    if torch.version.cuda or getattr(torch.version, "hip", None):
        return "cuda"
    if getattr(torch.version, "xpu", None):
        return "xpu"
    return "mps" if hasattr(torch.backends, "mps") and torch.backends.mps.is_built() else None


def type_of(device: Device) -> str:
    """For `torch.device`. The simulated one answers to `cuda`."""
    if device.is_accelerator:
        return str(built_for())
    return "cpu" if device is Device.CPU else "cuda"


def _module() -> Any:
    return getattr(torch, str(built_for()))


def _asked() -> Any:
    """What has `is_available`."""
    return torch.backends.mps if built_for() == "mps" else _module()


def describe() -> Accelerator | None:
    """Raises what one that is there raises."""
    kind = built_for()
    if kind is None or not _asked().is_available():
        return None
    torch.ones(1, device=kind).add_(1).item()
    free = None
    with contextlib.suppress(AttributeError, RuntimeError):  # not every kind, or every card, can tell
        free = _module().mem_get_info()[0]
    return Accelerator(kind, name_of(torch.device(kind)), free)


def name_of(device: Any) -> str:
    module = getattr(torch, device.type, None) if device.type != "cpu" else None
    return str(module.get_device_name(device.index) if hasattr(module, "get_device_name") else device.type)  # type: ignore[union-attr]


def hide() -> None:
    """From a job on the CPU, which would otherwise pay for starting it, and take its memory."""
    if built_for() is not None:
        os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="-1")
        for each in (_asked(), _module(), getattr(torch, "accelerator", _module())):
            each.is_available = lambda: False


def start() -> None:
    """The driver and the libraries behind these take seconds, which no call under test should be charged."""
    with contextlib.suppress(RuntimeError), torch.enable_grad():  # the first call then says what is wrong
        x = torch.ones(1, 1, 2, 2, device=built_for(), requires_grad=True)
        torch.nn.functional.conv2d(x @ x, x).sum().backward()
        synchronize()


def keep_backward_here() -> None:
    """An accelerator's backward pass has a thread of its own.

    No tracer or timer sees that thread, and it can abort a process that ends just after the pass.
    """
    if hasattr(torch.autograd, "set_multithreading_enabled"):
        torch.autograd.set_multithreading_enabled(False)


def is_started() -> bool:
    """Where torch cannot tell, whether it could be."""
    return built_for() is not None and bool(getattr(_module(), "is_initialized", _asked().is_available)())


def seed(number: int) -> None:
    module = _module()
    (getattr(module, "manual_seed_all", None) or module.manual_seed)(number)


def synchronize() -> None:
    """Also raises what a kernel met meanwhile."""
    _module().synchronize()


def is_usable() -> bool:
    """After a device-side assert, every later call of the process raises."""
    try:
        torch.ones(1, device=built_for()).add_(1).item()
    except RuntimeError:
        return False
    return True
