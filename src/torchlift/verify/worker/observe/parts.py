"""Takes containers, modules and other objects apart, down to the values that are compared."""

from __future__ import annotations

import collections
import copyreg
import functools
import inspect
import itertools
import re
import types
from typing import Any, Iterator

import numpy as np
import torch

from ..inputs.building import Entries, Settings
from ..protocol.snapshots import Composite, UnstatedDimension, Where
from ..sandbox import softmaxes
from ..sandbox.stubs import Stub
from ..sandbox.tracing import TRACE
from .hooks import can_act

#: Whoever else holds one of these sees it change.
CONTAINERS = (list, dict, set)
_MAX_DEPTH = 12
_MAX_ITEMS = 2000
_MAX_YIELDED = 32
_MODULE_BOOKKEEPING = frozenset(vars(torch.nn.Module())) | {"_flat_weights", "_flat_weight_refs"}
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_hooks")
_LAZY = (types.GeneratorType, map, filter, zip, enumerate, itertools.chain)
_WHOLES = (list, tuple, dict, set, frozenset, collections.deque, torch.nn.Module, *_LAZY)
#: Their objects hold clocks, locks and streams.
_UNCOMPARED_PACKAGES = ("logging", "threading", "_thread", "_io", "argparse")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}")


def walk(where: Where, value: Any, *, may_consume: bool = True) -> Iterator[tuple[Where, Any, Composite | None]]:
    """The value and all its parts. One that has parts comes with what it is. Reading a generator consumes it."""
    seen: set[int] = set()
    pending = [(where, value, 0)]
    for where, value, depth in pending:
        if isinstance(value, torch.Tensor):
            yield where, value, None
            if value.is_leaf and value.grad is not None:
                yield where.then(".grad"), value.grad, None
        elif not _has_parts(value) or (isinstance(value, _LAZY) and not may_consume):
            yield where, value, None
        elif id(value) not in seen and depth < _MAX_DEPTH and len(pending) < 20 * _MAX_ITEMS:
            seen.add(id(value))
            whole, parts = _taken_apart(value)
            yield where, value, whole
            pending += [(where.then(step), part, depth + 1) for step, part in parts[:_MAX_ITEMS]]


def stable_text(value: Any) -> str | None:
    """Its `repr`, unless that names an address."""
    text = repr(value)
    return None if not isinstance(value, (str, bytes)) and _ADDRESS.search(text) else text


def _has_parts(value: Any) -> bool:
    if value is None or isinstance(value, (str, int, float, UnstatedDimension)):
        return False
    if isinstance(value, _WHOLES):
        return True
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in "biufc"
    if isinstance(value, (Stub, types.ModuleType)) or inspect.isroutine(value) or inspect.isclass(value):
        return False
    return hasattr(value, "__dict__") or _holds_slots(value)


def _holds_slots(value: Any) -> bool:
    """A class that writes its own `repr`, as `Path` and `Fraction` do, keeps caches in its slots."""
    return bool(_slots(type(value))) and stable_text(value) is None


def _slots(kind: type) -> list[str]:
    return list(copyreg._slotnames(kind))  # type: ignore[attr-defined]


def _taken_apart(value: Any) -> tuple[Composite, list[tuple[str, Any]]]:
    """What the value is, and its parts, each with the step that leads to it. Both versions give them in one order."""
    name = "dict" if isinstance(value, Entries) else type(value).__name__
    if isinstance(value, _LAZY):
        with TRACE.resumed():
            name, value = "generator", list(itertools.islice(value, _MAX_YIELDED))
    elif isinstance(value, np.ndarray):
        value = value.reshape(-1).tolist()
    elif isinstance(value, (set, frozenset)):
        value = sorted(value, key=_key_text)
    if isinstance(value, (list, tuple, collections.deque)):
        return Composite(name, len(value)), [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, dict):
        keys = [_key_text(key) or str(index) for index, key in enumerate(value)]
        parts = [(f"[{key}]", item) for key, item in zip(keys, value.values())]
        is_ordered = type(value) in (dict, collections.OrderedDict) and len(keys) > 1
        return Composite(name), [*parts, (".keys()", Listing(", ".join(keys)))] if is_ordered else parts
    whole = Composite(name, is_old_function=isinstance(value, torch.autograd.Function))
    return whole, [(f".{name}", item) for name, item in _attributes(value).items()]


class Listing(str):
    """Names in their order, as one value."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"[{self}]"


def _key_text(key: Any) -> str:
    """Empty for a key that only its identity tells from others."""
    return "" if isinstance(key, (torch.Tensor, torch.nn.Module)) else stable_text(key) or ""


def _attributes(value: Any) -> dict[str, Any]:
    if type(value).__module__.partition(".")[0] in _UNCOMPARED_PACKAGES:
        return {}
    own = dict(getattr(value, "__dict__", {}))
    if isinstance(value, torch.nn.Module):
        return _module_attributes(value, own)
    if isinstance(value, Settings):
        del own["_source"]
    elif isinstance(value, functools.partial):
        own.update(func=value.func, args=value.args, keywords=value.keywords)
    else:
        own.update((name, getattr(value, name, None)) for name in _slots(type(value)))
    return own


def _module_attributes(module: Any, own: dict[str, Any]) -> dict[str, Any]:
    found = {name: item for name, item in own.items() if name not in _MODULE_BOOKKEEPING or name == "training"}
    for group in (module._parameters, module._buffers, module._modules):
        found.update(group)
    if softmaxes.states_no_dimension(module):
        found["dim"] = softmaxes.dimension_of(module)
    unsaved = own.get("_non_persistent_buffers_set", ())
    # In order, since a saved optimiser knows parameters by their position.
    listings = {
        "_parameters.keys()": [name for name, item in module._parameters.items() if item is not None],
        "_buffers.keys()": sorted(name for name, item in module._buffers.items() if item is not None),
        "_modules.keys()": list(module._modules.keys()),
    }
    saved = [*listings["_parameters.keys()"], *(name for name in listings["_buffers.keys()"] if name not in unsaved)]
    found.update(
        (step, Listing(", ".join(names))) for step, names in {"state_dict().keys()": saved, **listings}.items()
    )
    counts = {name: sum(map(can_act, own.get(name, {}).values())) for name in _HOOKS}
    found.update((f"{name}.__len__()", count) for name, count in counts.items() if count)
    return found
