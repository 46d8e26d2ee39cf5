"""Reads a recorded call's arguments back, with this version's classes."""

from __future__ import annotations

import importlib
import pickle
from typing import Any, BinaryIO, Callable

import numpy as np
import torch

from .stubs import Stub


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

    def persistent_load(self, key: Any) -> Any:
        if key[0] == "again":
            return self._made[key[1]]
        if key[0] == "stub":
            return Stub(key[1], "it could not be recorded")
        if key[0] == "project":
            value = importlib.import_module(self.modules[key[1]])
            for name in key[2].split("."):
                value = getattr(value, name)
            return value
        kind, number, stored, shape, data, flags = key
        array = np.frombuffer(data, dtype=stored).reshape(shape).copy()
        self._made[number] = array if kind == "array" else self._tensor(array, flags)
        return self._made[number]

    def _tensor(self, array: Any, flags: dict[str, Any]) -> Any:
        tensor = torch.from_numpy(array)
        tensor = tensor.bfloat16() if flags["dtype"] == "bfloat16" else tensor
        tensor = self.place(tensor) if flags["cuda"] or self.all_placed else tensor
        if flags["parameter"]:
            tensor = torch.nn.Parameter(tensor, flags["grad"])
            tensor.grad = flags["gradient"]
        if not flags["grad"]:
            return tensor
        self.leaves.append(tensor.requires_grad_())
        return tensor if flags["parameter"] else tensor.clone()
