"""Turns values into plain data that another process can compare."""

from __future__ import annotations

import functools
import inspect
import types
import zlib
from typing import Any, Callable

import numpy as np
import torch

from ..protocol.failures import Cause, Failure
from ..protocol.snapshots import (
    Dataless,
    Holder,
    Leaf,
    Literal,
    Numbers,
    Opaque,
    Snapshot,
    StandIn,
    Trait,
    UnstatedDimension,
    Where,
)
from ..sandbox.devices import device_name, unwatched
from ..sandbox.failures import Reported
from ..sandbox.stubs import Stub
from .parts import CONTAINERS, Listing, stable_text, walk

#: How to read each trait of a tensor. The answer must be of builtin types, and be there under an old torch too.
#: Those that relate one value to another are added by `Origins`.
_TRAITS: dict[Trait, Callable[[Any], object]] = {
    Trait.DEVICE: device_name,
    Trait.REQUIRES_GRAD: lambda tensor: tensor.requires_grad,
    Trait.PYTHON_TYPE: lambda tensor: type(tensor).__name__,
    Trait.LAYOUT: lambda tensor: str(tensor.layout),
    Trait.STRIDES: lambda tensor: _strides(tensor.shape, tensor.stride()) if tensor.layout == torch.strided else None,
    Trait.IS_INFERENCE: lambda tensor: hasattr(tensor, "is_inference") and tensor.is_inference(),
    Trait.IS_TRAINABLE: lambda tensor: tensor.requires_grad and tensor.is_leaf,
}
_WHOLE_UP_TO = 1 << 14


def take(snapshot: Snapshot, where: Where, value: Any, held: dict[Where, Any] | None = None) -> None:
    """Adds the value's leaves. `held` collects its tensors, arrays and containers."""
    with unwatched():
        for place, part, whole in walk(where, value):
            try:
                leaf = snapshot[place] = whole or _leaf(part)
            except Exception as error:
                raise Reported(Failure(Cause.OUR_FAULT, repr(error))) from error
            is_array = isinstance(leaf, Numbers) and isinstance(part, (torch.Tensor, np.ndarray))
            if held is not None and (is_array or isinstance(part, CONTAINERS)):
                held[place] = part


def _leaf(value: Any) -> Leaf:
    if value is None or type(value) in (bool, int, float, str, Listing):
        return _plain_leaf(value, repr(value))
    return _any_leaf(value)


@functools.lru_cache(maxsize=4096, typed=True)
def _plain_leaf(value: Any, text: str) -> Leaf:
    """Most of a network's leaves are its layers' settings. `text` tells -0.0 from 0.0."""
    return _any_leaf(value)


def _any_leaf(value: Any) -> Leaf:
    if value is None or isinstance(value, str):
        return Literal(repr(value))
    if isinstance(value, UnstatedDimension):
        return value
    if isinstance(value, Stub):
        return StandIn(value._name, value._reason)
    if isinstance(value, torch.Tensor):
        return _tensor(value)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
        array = _numbers(Holder.ARRAY, np.asarray(value))
        array.traits[Trait.PYTHON_TYPE] = type(value).__name__ if isinstance(value, np.ndarray) else "NumPy scalar"
        return array
    if isinstance(value, (bool, float, complex)) or (isinstance(value, int) and abs(value) < 2**63):
        return _numbers(Holder.NUMBER, np.asarray(value))
    if isinstance(value, torch.Generator):
        return Literal(f"a generator in the state {zlib.crc32(value.get_state().numpy().tobytes()):x}")
    if isinstance(value, torch.device):
        return Literal(value.type)
    if inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, types.ModuleType):
        return Literal(str(getattr(value, "__name__", type(value).__name__)))
    text = stable_text(value)
    return Opaque(type(value).__name__) if text is None else Literal(text)


def _tensor(tensor: Any) -> Leaf:
    if type(tensor).__name__.startswith("Uninitialized") or tensor.device.type == "meta":
        return Dataless()
    data = (tensor.detach() if tensor.layout == torch.strided else tensor.detach().to_dense()).cpu()
    dtype = str(tensor.dtype)[len("torch.") :]
    if hasattr(data, "resolve_conj"):
        data = data.resolve_conj().resolve_neg()
    if dtype.startswith(("bfloat", "float8")):  # NumPy has neither these nor the quantised types
        data = data.float()
    elif dtype.startswith("q"):
        data = data.dequantize()
    flat = _digest(data.numpy())
    traits = {trait: read(tensor) for trait, read in _TRAITS.items()}
    return Numbers(Holder.TENSOR, dtype, tuple(data.shape), flat.tobytes(), flat.dtype.str, traits)


def _strides(shape: Any, strides: Any) -> tuple[int, ...] | None:
    return None if 0 in shape else tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides))


def _numbers(holder: Holder, array: Any) -> Numbers:
    flat = _digest(array)
    return Numbers(holder, _name(array.dtype), tuple(array.shape), flat.tobytes(), flat.dtype.str)


def _digest(array: Any) -> Any:
    """A large array is kept as the mean of each of many chunks, and a sample, so that every element counts."""
    flat = array.reshape(-1)
    if flat.size <= _WHOLE_UP_TO:
        return flat
    step = flat.size // (_WHOLE_UP_TO // 8)
    whole = flat.size // step * step
    means = flat[:whole].reshape(-1, step).mean(axis=1, dtype=np.result_type(flat.dtype, "float32"))
    return np.concatenate([means, flat[:whole:step], flat[whole:]])


@functools.lru_cache(maxsize=None)
def _name(dtype: Any) -> str:
    """NumPy works it out anew each time, and a network has thousands of leaves."""
    return str(dtype.name)
