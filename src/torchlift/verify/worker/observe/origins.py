"""Tells which values share memory or identity, with each other and with what the caller held before the call."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping

import numpy as np
import torch

from ..protocol.snapshots import Composite, Numbers, Snapshot, Trait, Where
from ..sandbox import softmaxes
from ..sandbox.devices import unwatched
from .parts import CONTAINERS, walk


class Origins:
    def __init__(self) -> None:
        self._by_address: dict[int, Where] = {}
        self._by_identity: dict[int, Where] = {}
        self._versions: dict[int, int | None] = {}
        self._containers: dict[int, Where] = {}
        #: The modules that have parameters of their own, by their `id`.
        self.layers: dict[int, Where] = {}
        #: Keeps objects and memory alive, so that no address is used twice.
        self._kept: list[Any] = []

    def note_before(self, reachable: Mapping[Where, Any]) -> None:
        with unwatched():
            for root, value in reachable.items():
                for where, part, _ in walk(root, value, may_consume=False):
                    if isinstance(part, (torch.Tensor, np.ndarray)) and not _is_unmade(part):
                        self._first_holders(where, part)
                        self._versions[id(part)] = _version(part)
                    elif isinstance(part, CONTAINERS):
                        self._kept.append(part)
                        self._containers.setdefault(id(part), where)
                    elif isinstance(part, torch.nn.Module) and part._parameters:
                        self.layers.setdefault(id(part), where)
                    elif softmaxes.states_no_dimension(part):
                        softmaxes.note_built(part)

    def relate(self, snapshot: Snapshot, held: Mapping[Where, Any]) -> None:
        """Adds the traits that relate each of these tensors, arrays and containers to those met before it."""
        with unwatched():
            for where, value in held.items():
                leaf = snapshot[where]
                if isinstance(leaf, Composite):
                    snapshot[where] = replace(leaf, same_as=self._containers.get(id(value)))
                    continue
                assert isinstance(leaf, Numbers)
                leaf.traits[Trait.SHARES], same = self._first_holders(where, value)
                if leaf.traits.get(Trait.IS_TRAINABLE):
                    leaf.traits[Trait.IS_SAME_AS] = same
                if id(value) in self._versions:
                    leaf.traits[Trait.IS_WRITTEN] = _version(value) != self._versions[id(value)]

    def _first_holders(self, where: Where, value: Any) -> tuple[Where | None, Where | None]:
        """Who had its memory, and who had the object. From now on, that is `where` if nobody did."""
        memory, address = _memory(value)
        self._kept += [value, memory]
        found = self._by_address.get(address), self._by_identity.get(id(value))
        if address:
            self._by_address.setdefault(address, where)
        self._by_identity.setdefault(id(value), where)
        return found


def _memory(value: Any) -> tuple[Any, int]:
    """What owns the elements, and where they start. 0 where there are none."""
    while isinstance(value, np.ndarray) and isinstance(value.base, (np.ndarray, torch.Tensor)):
        value = value.base
    if isinstance(value, np.ndarray):
        return value, value.__array_interface__["data"][0] if value.size else 0
    if value.layout != torch.strided or not value.numel():
        return value, 0
    storage = value.untyped_storage() if hasattr(value, "untyped_storage") else value.storage()
    return storage, storage.data_ptr()


def _version(value: Any) -> int | None:
    has_none = isinstance(value, np.ndarray) or (hasattr(value, "is_inference") and value.is_inference())
    return None if has_none else int(value._version)


def _is_unmade(value: Any) -> bool:
    return type(value).__name__.startswith("Uninitialized")
