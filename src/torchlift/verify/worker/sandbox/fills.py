"""Shortens large random fills. Each try builds its networks anew, and drawing their weights outlasts most calls."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch

from .devices import unwatched

#: A prime, so that no two rows of a weight come out alike.
_DRAWN = 16381
_FEWEST_ELEMENTS = 2 * _DRAWN


class ShortFills:
    """Only the start of a large tensor is drawn, and the rest repeats that.

    Two versions get equal numbers as long as they fill the same sizes in the same order, which `sizes` shows.
    """

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self._kept = 0

    def keep_so_far(self) -> None:
        """For those that loading the module made, which bear on every call."""
        self._kept = len(self.sizes)

    def start_afresh(self) -> None:
        del self.sizes[self._kept :]

    def install(self) -> None:
        for name in ("uniform_", "normal_"):
            setattr(torch.Tensor, name, self.shortened(getattr(torch.Tensor, name)))

    def shortened(self, fill: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fill)
        def short(tensor: Any, *bounds: Any, **options: Any) -> Any:
            with unwatched():
                if _is_large_and_plain(tensor, bounds, options):
                    flat = tensor.detach().view(-1)
                    tile(flat[_DRAWN:], fill(flat[:_DRAWN], *bounds, **options))
                    self.sizes.append(len(flat))
                    return tensor
            return fill(tensor, *bounds, **options)

        return short


def tile(tensor: Any, values: Any) -> None:
    """Writes the values over and over, straight into the tensor where its layout allows."""
    if not tensor.is_contiguous():
        ordered = torch.empty(tensor.shape)
        tile(ordered, values)
        tensor.copy_(ordered)
        return
    flat, length = tensor.view(-1), len(values)
    whole = len(flat) // length * length
    flat[:whole].view(-1, length).copy_(values)
    if whole < len(flat):
        flat[whole:].copy_(values[: len(flat) - whole])


def _is_large_and_plain(tensor: Any, bounds: tuple[Any, ...], options: dict[str, Any]) -> bool:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.numel() < _FEWEST_ELEMENTS:
        return False
    if not all(each is None or isinstance(each, (int, float)) for each in (*bounds, *options.values())):
        return False
    is_recorded = tensor.requires_grad and torch.is_grad_enabled()
    return not is_recorded and tensor.device.type == "cpu" and tensor.is_contiguous()
