"""Remembers large random fills, since each try builds the same network from the same seed, and copying is quicker."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch

from .devices import unwatched

_FEWEST_ELEMENTS = 1 << 12
_MOST_BYTES = 1 << 29


class RememberedFills:
    """A tensor gets the numbers, and the generator the state, that the real fill would have left."""

    def __init__(self) -> None:
        #: The values and the generator's state after them.
        self._known: dict[tuple[Any, ...], tuple[Any, Any]] = {}
        self._asked: set[tuple[Any, ...]] = set()
        self._bytes = 0

    def install(self) -> None:
        for name in ("uniform_", "normal_"):
            setattr(torch.Tensor, name, self._remembering(getattr(torch.Tensor, name)))

    def _remembering(self, fill: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fill)
        def remembering(tensor: Any, *bounds: Any, **options: Any) -> Any:
            with unwatched():
                is_plain = _is_plain(tensor, bounds, options)
                key = (fill, bounds, tensor.shape, tensor.dtype, _state()) if is_plain else None
            if key is None:
                return fill(tensor, *bounds, **options)
            if key in self._known:
                values, state = self._known[key]
                with unwatched():
                    torch.set_rng_state(state)
                return tensor.copy_(values)
            result = fill(tensor, *bounds, **options)
            self._note(key, tensor)
            return result

        return remembering

    def _note(self, key: tuple[Any, ...], filled: Any) -> None:
        """Only at the second time of asking, since fresh memory costs about as much as drawing does."""
        with unwatched():
            size = filled.numel() * filled.element_size()
            if key in self._asked and self._bytes + size <= _MOST_BYTES:
                self._known[key] = filled.detach().clone(), torch.get_rng_state()
                self._bytes += size
        self._asked.add(key)


def _is_plain(tensor: Any, bounds: tuple[Any, ...], options: dict[str, Any]) -> bool:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.numel() < _FEWEST_ELEMENTS:
        return False
    if options not in ({}, {"generator": None}) or not all(type(each) in (int, float) for each in bounds):
        return False
    is_recorded = tensor.requires_grad and torch.is_grad_enabled()
    return not is_recorded and tensor.device.type == "cpu" and tensor.is_contiguous()


def _state() -> bytes:
    state: bytes = torch.get_rng_state().numpy().tobytes()
    return state
