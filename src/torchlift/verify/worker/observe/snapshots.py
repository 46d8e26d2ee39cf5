"""Turns values into plain data that another process can compare."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, Callable

import numpy as np
import torch

from ..inputs.building import Settings
from ..protocol.snapshots import Composite, Dataless, Holder, Leaf, Literal, Numbers, Snapshot, StandIn, Trait, Where
from ..sandbox.devices import device_name, unwatched
from ..sandbox.stubs import Stub

#: How to read each trait of a tensor. The answer must be of builtin types, and be there under an old torch too.
_TRAITS: dict[Trait, Callable[[Any], object]] = {
    Trait.DEVICE: device_name,
    Trait.REQUIRES_GRAD: lambda tensor: tensor.requires_grad,
}
_WHOLE_UP_TO = 1 << 14
_MAX_DEPTH = 12
_MAX_ITEMS = 2000
_MODULE_BOOKKEEPING = frozenset(vars(torch.nn.Module())) | {"_flat_weights", "_flat_weight_refs"}


def take(snapshot: Snapshot, where: Where, value: Any, tensors: list[Any] | None = None) -> None:
    """Adds the value's leaves. `tensors` collects its tensors."""
    seen: set[int] = set()
    pending = [(where, value, 0)]
    with unwatched():
        for where, value, depth in pending:
            leaf = _leaf(value)
            if leaf is not None:
                snapshot[where] = leaf
                if tensors is not None and isinstance(leaf, Numbers) and leaf.holder is Holder.TENSOR:
                    tensors.append(value)
            elif id(value) not in seen and depth < _MAX_DEPTH and len(pending) < 20 * _MAX_ITEMS:
                seen.add(id(value))
                snapshot[where], parts = _taken_apart(value)
                pending += [(where.then(step), part, depth + 1) for step, part in parts[:_MAX_ITEMS]]


def _leaf(value: Any) -> Leaf | None:
    """None for a value that is compared by its parts."""
    if isinstance(value, Stub):
        return StandIn(value._name, value._reason)
    if isinstance(value, torch.Tensor):
        return _tensor(value)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
        return _numbers(Holder.ARRAY, np.asarray(value))
    if isinstance(value, (bool, float)) or (isinstance(value, int) and abs(value) < 2**63):
        return _numbers(Holder.NUMBER, np.asarray(value))
    if value is None or isinstance(value, (str, bytes, int, range, slice, torch.dtype)):
        return Literal(repr(value))
    if isinstance(value, torch.device):
        return Literal(value.type)
    if inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, types.ModuleType):
        return Literal(str(getattr(value, "__name__", type(value).__name__)))
    return None


def _tensor(tensor: Any) -> Leaf:
    if type(tensor).__name__.startswith("Uninitialized") or tensor.device.type == "meta":
        return Dataless()
    data = (tensor.to_dense() if tensor.is_sparse else tensor).detach().cpu()
    dtype = str(tensor.dtype)[len("torch.") :]
    if hasattr(data, "resolve_conj"):
        data = data.resolve_conj().resolve_neg()
    if dtype == "bfloat16":  # NumPy has neither this nor the quantised types
        data = data.float()
    elif dtype.startswith("q"):
        data = data.dequantize()
    flat = _digest(data.numpy())
    traits = {trait: read(tensor) for trait, read in _TRAITS.items()}
    return Numbers(Holder.TENSOR, dtype, tuple(data.shape), flat.tobytes(), flat.dtype.str, traits)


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


def _taken_apart(value: Any) -> tuple[Composite, list[tuple[str, Any]]]:
    """What the value is, and its parts, each with the step that leads to it."""
    if isinstance(value, types.GeneratorType):
        value = [item for item, _ in zip(value, range(8))]
    if isinstance(value, (list, tuple)):
        whole = Composite("list" if isinstance(value, list) else "tuple", len(value))
        return whole, [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, dict):
        keys = [key if isinstance(key, (str, int)) else index for index, key in enumerate(value)]
        return Composite("dict"), [(f"[{key!r}]", item) for key, item in zip(keys, value.values())]
    whole = Composite(type(value).__name__, is_old_function=isinstance(value, torch.autograd.Function))
    return whole, [(f".{name}", item) for name, item in _attributes(value).items()]


def _attributes(value: Any) -> dict[str, Any]:
    own = dict(getattr(value, "__dict__", {}))
    if isinstance(value, torch.nn.Module):
        own = {name: item for name, item in own.items() if name not in _MODULE_BOOKKEEPING or name == "training"}
        for group in (value._parameters, value._buffers, value._modules):
            own.update(group)
    elif isinstance(value, Settings):
        del own["_source"]
    elif type(value).__module__.partition(".")[0] in ("logging", "threading", "_io", "argparse"):
        own = {}
    return own
