"""What `torch.second` is. torch imports this itself, through the entry point that the package's builder writes."""

import sys
from pathlib import Path

import torch

aten = torch.ops.aten
#: Its kernels last as long as it does.
_kernels = torch.library.Library("aten", "IMPL")


def install():
    torch.utils.rename_privateuse1_backend("second")
    torch._register_device_module("second", sys.modules[__name__])
    torch.ops.load_library(str(Path(__file__).with_name("device.so")))
    _kernels.impl("convolution_overrideable", _convolution, "PrivateUse1")
    _kernels.impl("convolution_backward_overrideable", _convolution_backward, "PrivateUse1")
    for name in ("linear", "matmul", "mm"):
        _kernels.impl(name, _in_half(getattr(aten, name).default), "AutocastPrivateUse1")


def _convolution(x, weight, bias, *settings):
    return aten.convolution(x.cpu(), weight.cpu(), None if bias is None else bias.cpu(), *settings).to(x.device)


def _convolution_backward(gradient, x, weight, *settings):
    found = aten.convolution_backward(gradient.cpu(), x.cpu(), weight.cpu(), [gradient.size(1)], *settings)
    return tuple((torch.empty(0) if each is None else each).to(x.device) for each in found)


def _in_half(operator):
    def cast(*tensors):
        dtype = torch.get_autocast_dtype("second")
        with torch.autocast("second", enabled=False):
            return operator(
                *(each if each is None or each.dtype == torch.float64 else each.to(dtype) for each in tensors)
            )

    return cast


def is_available():
    return True


def is_initialized():
    return torch.ops.second_device.has_started()


def device_count():
    return 1


def current_device():
    return 0


def get_device_name(device=None):
    return "a second device, backed by the CPU"


def get_amp_supported_dtype():
    return [torch.float16, torch.bfloat16]


def synchronize(device=None):
    """Its kernels have ended when they return."""


def manual_seed_all(seed):
    torch.ops.second_device.seed(seed)


def get_rng_state(device=None):
    return torch.ops.second_device.state()


def set_rng_state(state, device=None):
    torch.ops.second_device.set_state(state)


def _is_in_bad_fork():
    return False
