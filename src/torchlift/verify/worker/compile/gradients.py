"""The gradients of one call. Code under `is_compiling()` shows its own nowhere but in a compiled run."""

from __future__ import annotations

from typing import Any

import torch

from ..observe.observing import upstream_for
from ..observe.parts import walk
from ..observe.snapshots import take
from ..protocol.snapshots import Part, Snapshot, Where


class GradientCheck:
    """The eager call comes first. Where its backward pass raises or overflows, the compiled one owes nothing."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        #: The numbers of the outputs that have a graph in the eager call, and the leaves that it gives finite values.
        self._outputs: list[int] = []
        self._leaves: list[Where] = []

    def take_eager(self, values: Snapshot, result: Any, leaves: dict[Where, Any]) -> None:
        if not self._is_wanted:
            return
        self._outputs = [number for number, each in enumerate(_tensors(result)) if each.grad_fn is not None]
        try:
            found = self._gradients(result, {where: leaf for where, leaf in leaves.items() if leaf.requires_grad})
        except RuntimeError:
            found = {}
        self._leaves = [where for where, each in found.items() if not each.is_sparse and each.isfinite().all()]
        for where in self._leaves:
            take(values, where, found[where])

    def take_compiled(self, values: Snapshot, result: Any, leaves: dict[Where, Any]) -> None:
        wanted = {where: leaves[where] for where in self._leaves if where in leaves}
        for where, gradient in self._gradients(result, wanted).items():
            take(values, where, gradient)

    def _gradients(self, result: Any, leaves: dict[Where, Any]) -> dict[Where, Any]:
        """None counts as zero: a graph sends zeros to the arm that it did not take, and the fixes' notes say so."""
        tracked = {n: each for n, each in enumerate(_tensors(result)) if n in self._outputs and each.requires_grad}
        found: Any = [None] * len(leaves)
        if tracked and leaves:
            upstream = [upstream_for(each, number) for number, each in tracked.items()]
            found = torch.autograd.grad([*tracked.values()], [*leaves.values()], upstream, allow_unused=True)
        pairs = zip(leaves.items(), found)
        return {where: torch.zeros_like(leaf) if each is None else each.detach() for (where, leaf), each in pairs}


def _tensors(result: Any) -> list[Any]:
    parts = walk(Where(Part.RESULT), result, may_consume=False)
    return [each for _, each, _ in parts if isinstance(each, torch.Tensor) and each.is_floating_point()]
