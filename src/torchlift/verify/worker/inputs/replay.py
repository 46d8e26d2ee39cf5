"""Reads a recorded call's arguments back, with this version's classes."""

from __future__ import annotations

import importlib
import pickle
from operator import attrgetter
from typing import Any, BinaryIO, Callable

import numpy as np
import torch

from ..protocol.events import NotSaved, SavedArray, SavedBefore, SavedDefinition, SavedTensor
from ..protocol.failures import Cause, Failure
from ..sandbox.stubs import Stub


class Unpacker(pickle.Unpickler):
    """`modules` gives the import name of each project file; `place` moves a tensor to the device under test."""

    def __init__(self, file: BinaryIO, modules: dict[str, str], place: Callable[[Any], Any], all_placed: bool) -> None:
        super().__init__(file)
        self.modules = modules
        self.place = place
        #: Where the call was recorded on the CPU alone, every tensor moves.
        self.all_placed = all_placed
        #: The tensors that gradients can be compared at.
        self.leaves: list[Any] = []
        self._made: dict[int, Any] = {}

    def persistent_load(self, saved: Any) -> Any:
        if isinstance(saved, SavedBefore):
            return self._made[saved.number]
        if isinstance(saved, NotSaved):
            return Stub(saved.name, Failure(Cause.UNRECORDED))
        if isinstance(saved, SavedDefinition):
            return attrgetter(saved.qualified_name)(importlib.import_module(self.modules[saved.file]))
        if isinstance(saved, SavedTensor):
            return self._made.setdefault(saved.array.number, self._tensor(saved))
        return self._made.setdefault(saved.number, _array(saved))

    def _tensor(self, saved: SavedTensor) -> Any:
        tensor = torch.from_numpy(_array(saved.array))
        if saved.is_bfloat16:
            tensor = tensor.bfloat16()
        if saved.is_placed or self.all_placed:
            tensor = self.place(tensor)
        if saved.is_parameter:
            tensor = torch.nn.Parameter(tensor, saved.requires_grad)
            tensor.grad = saved.gradient
        if not saved.requires_grad:
            return tensor
        self.leaves.append(tensor.requires_grad_())
        return tensor if saved.is_parameter else tensor.clone()


def _array(saved: SavedArray) -> Any:
    return np.frombuffer(saved.data, dtype=saved.stored_as).reshape(saved.shape).copy()
