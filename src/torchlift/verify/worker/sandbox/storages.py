"""Notes on the memory behind tensors, which all its views share."""

from __future__ import annotations

from typing import Any

import torch


class StorageNotes:
    """Before torch 2.2, a storage forgets an attribute that is set on it. Beyond `limit`, the oldest notes go."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        #: By address. The weak reference keeps the address from being used again, and not the memory.
        self._notes: dict[int, tuple[int, Any]] = {}

    def get(self, tensor: Any) -> Any:
        return self._notes.get(address_of(tensor), (0, None))[1]

    def add(self, tensor: Any, note: Any) -> None:
        address = address_of(tensor)
        reference = self._notes[address][0] if address in self._notes else tensor.untyped_storage()._weak_ref()
        self._notes[address] = reference, note
        if self._limit is not None and len(self._notes) > self._limit:
            torch.UntypedStorage._free_weak_ref(self._notes.pop(next(iter(self._notes)))[0])


def address_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)
