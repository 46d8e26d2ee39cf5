"""Turns values into plain data that another process can compare."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, Dict

import numpy as np
import torch

from .devices import device_name, unwatched
from .inputs import Settings
from .stubs import Stub

#: Leaves by path, such as `result[0]` or `self.fc.weight`.
Snapshot = Dict[str, Dict[str, Any]]

_WHOLE_UP_TO = 1 << 14
_MAX_DEPTH = 12
_MAX_ITEMS = 2000
_MODULE_BOOKKEEPING = frozenset(vars(torch.nn.Module())) | {"_flat_weights", "_flat_weight_refs"}


def take(snapshot: Snapshot, path: str, value: Any, found: list[Any] | None = None) -> None:
    """Adds the value's leaves. `found` collects its tensors."""
    seen: set[int] = set()
    pending = [(path, value, 0)]
    with unwatched():
        for path, value, depth in pending:
            leaf = _leaf(value)
            if leaf is not None:
                snapshot[path] = leaf
                if found is not None and leaf["type"] == "tensor":
                    found.append(value)
            elif id(value) not in seen and depth < _MAX_DEPTH and len(pending) < 20 * _MAX_ITEMS:
                seen.add(id(value))
                label, parts = _parts(value)
                is_uncallable = isinstance(value, torch.autograd.Function)
                snapshot[path] = {"type": "old function" if is_uncallable else "other", "value": label}
                pending += [(path + step, part, depth + 1) for step, part in parts[:_MAX_ITEMS]]


def _leaf(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Stub):
        return {"type": "stub", "value": f"`{value._name}`: {value._reason}"}
    if isinstance(value, torch.Tensor):
        return _tensor(value)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc":
        return dict(_numbers(np.asarray(value)), type="array")
    if isinstance(value, (bool, float)) or (isinstance(value, int) and abs(value) < 2**63):
        return dict(_numbers(np.asarray(value)), type="number")
    if value is None or isinstance(value, (str, bytes, int, range, slice, torch.dtype)):
        return {"type": "other", "value": repr(value)}
    if isinstance(value, torch.device):
        return {"type": "other", "value": value.type}
    if inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, types.ModuleType):
        return {"type": "other", "value": getattr(value, "__name__", "a function")}
    return None


def _tensor(tensor: Any) -> dict[str, Any]:
    if type(tensor).__name__.startswith("Uninitialized") or tensor.device.type == "meta":
        return {"type": "other", "value": "a tensor without data"}
    data = (tensor.to_dense() if tensor.is_sparse else tensor).detach().cpu()
    dtype = str(tensor.dtype)[len("torch.") :]
    if hasattr(data, "resolve_conj"):
        data = data.resolve_conj().resolve_neg()
    array = (data.float() if dtype == "bfloat16" else data.dequantize() if dtype[0] == "q" else data).numpy()
    return dict(_numbers(array), type="tensor", dtype=dtype, device=device_name(tensor), grad=tensor.requires_grad)


def _numbers(array: Any) -> dict[str, Any]:
    """A large array is kept as the mean of each of many chunks, and a sample, so that every element counts."""
    flat = array.reshape(-1)
    if flat.size > _WHOLE_UP_TO:
        step = flat.size // (_WHOLE_UP_TO // 8)
        whole = flat.size // step * step
        means = flat[:whole].reshape(-1, step).mean(axis=1, dtype=np.result_type(flat.dtype, "float32"))
        flat = np.concatenate([means, flat[:whole:step], flat[whole:]])
    return {"dtype": _name(array.dtype), "shape": tuple(array.shape), "stored": flat.dtype.str, "data": flat.tobytes()}


@functools.lru_cache(maxsize=None)
def _name(dtype: Any) -> str:
    """NumPy works it out anew each time, and a network has thousands of leaves."""
    return str(dtype.name)


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]]]:
    if isinstance(value, types.GeneratorType):
        value = [item for item, _ in zip(value, range(8))]
    if isinstance(value, (list, tuple)):
        label = f"a {'list' if isinstance(value, list) else 'tuple'} of {len(value)}"
        return label, [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, dict):
        keys = [key if isinstance(key, (str, int)) else index for index, key in enumerate(value)]
        return "a dict", [(f"[{key!r}]", item) for key, item in zip(keys, value.values())]
    own = dict(getattr(value, "__dict__", {}))
    if isinstance(value, torch.nn.Module):
        own = {name: item for name, item in own.items() if name not in _MODULE_BOOKKEEPING or name == "training"}
        for group in (value._parameters, value._buffers, value._modules):
            own.update(group)
    elif isinstance(value, Settings):
        del own["_source"]
    elif type(value).__module__.partition(".")[0] in ("logging", "threading", "_io", "argparse"):
        own = {}
    return f"a {type(value).__name__}", [(f".{name}", item) for name, item in own.items()]
