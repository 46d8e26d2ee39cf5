"""Notes what softmax layers are given. One that states no `dim` takes it from the rank of its input."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import nn

from ..protocol.snapshots import UnstatedDimension

_LAYERS = frozenset({nn.Softmax, nn.LogSoftmax, nn.Softmin})
_ranks: WeakKeyDictionary[Any, set[int]] = WeakKeyDictionary()
_built_before: WeakSet[Any] = WeakSet()


def states_no_dimension(module: Any) -> bool:
    return type(module) in _LAYERS and module.dim is None


def note_call(layer: Any, *given: Any) -> None:
    _ranks.setdefault(layer, set()).update(each.dim() for each in given if isinstance(each, torch.Tensor))


def note_built(layer: Any) -> None:
    """Before the call under test."""
    _built_before.add(layer)


def dimension_of(layer: Any) -> UnstatedDimension:
    return UnstatedDimension(frozenset(_ranks.get(layer, ())), layer in _built_before)
