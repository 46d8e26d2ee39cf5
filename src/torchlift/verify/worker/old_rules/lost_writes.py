"""Makes a write to an indexed copy reach the tensor that was indexed, on the lines of a repair that means it to."""

from __future__ import annotations

from typing import Any

import torch

from ..protocol.replies import OldRule
from ..sandbox.storages import StorageNotes, address_of
from .operations import Operation
from .scene import Scene

_WRITERS = frozenset("__setitem__ __iadd__ __isub__ __imul__ __itruediv__".split())
#: What each recent copy was taken from. A write follows its copy at once, and a note keeps both in memory.
_origins = StorageNotes(limit=16)
_OWNER = "_torchlift_data_of"


def install(scene: Scene) -> None:
    """`set_` passes a function mode unseen, and may leave the shape as it was."""
    real = torch.Tensor.set_

    def set_(tensor: Any, *arguments: Any, **options: Any) -> Any:
        result = real(tensor, *arguments, **options)
        if hasattr(tensor, _OWNER):
            scene.used.add(OldRule.WRITES_LAND)
            getattr(tensor, _OWNER).data = tensor
        return result

    torch.Tensor.set_ = set_


def with_writes_landing(call: Operation, scene: Scene) -> Any:
    name, args, target = call.name, call.args, call.argument(0, "tensor")
    if call.reads("data") and not target.requires_grad:
        scene.used.add(OldRule.WRITES_LAND)
        return target  # so that resizing it reaches the tensor itself
    is_write = isinstance(target, torch.Tensor) and (name in _WRITERS or (name[-1:] == "_" and name[:1] != "_"))
    origin = _origins.get(target) if is_write else None
    before = origin[2].clone() if origin else None
    result = call.run()
    if call.reads("data"):
        setattr(result, _OWNER, target)
    if is_write and hasattr(target, _OWNER) and getattr(target, _OWNER).shape != target.shape:
        scene.used.add(OldRule.WRITES_LAND)
        getattr(target, _OWNER).data = target
    if name == "__getitem__" and result.layout == torch.strided and address_of(result) != address_of(args[0]):
        _origins.add(result, (args[0], args[1], result))
    while origin is not None:
        scene.used.add(OldRule.WRITES_LAND)
        base, index, copy = origin
        is_positions = isinstance(index, torch.Tensor) and index.dtype == torch.int64
        # Autograd follows the write wherever it allows one, so that gradients can be compared too.
        is_refused = base.requires_grad and (base.is_leaf or getattr(base._base, "is_leaf", False))
        with torch.set_grad_enabled(torch.is_grad_enabled() and not is_refused):
            if is_positions and name in ("add_", "sub_") and before is not None:
                base.index_put_((index,), copy - before, accumulate=True)
            else:
                base[index] = copy
        origin, before = _origins.get(base), None
    return result
