"""The old meaning of calls that today's PyTorch refuses."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator

import torch

from ..protocol.replies import OldRule
from .operations import Operation, is_integer
from .scene import Scene

POINTWISE_LOSSES = frozenset("mse_loss l1_loss smooth_l1_loss".split())
_BINARY_LOSSES = frozenset("binary_cross_entropy binary_cross_entropy_with_logits".split())
_SUBTRACTIONS = frozenset("sub __sub__ __rsub__ rsub neg __neg__".split())
_MASK_TAKERS = frozenset(
    "masked_fill masked_fill_ masked_select masked_scatter masked_scatter_ __setitem__ where".split()
)
#: Not `len` or `iter`, by whose errors NumPy and others tell a scalar.
_VECTOR_TAKERS = frozenset("cat size nll_loss cross_entropy gather index_select scatter_ dot matmul".split())
_DIVISIONS_IN_PLACE = ("div_", "__itruediv__", "__idiv__")


def old_meanings(call: Operation, error: Exception, scene: Scene) -> Iterator[tuple[OldRule, Callable[[], Any]]]:
    """The rules that may explain the error, each with a way to run the call under it."""
    name, args, tensors = call.name, call.args, call.tensors
    dtypes = {each.dtype for each in tensors}
    if is_first_item(call) and args[0].dim() == 0:
        yield OldRule.SCALAR_INDEX, (lambda: args[0]) if scene.is_variable(args[0]) else args[0].item
    if name in _SUBTRACTIONS and torch.bool in dtypes:
        yield OldRule.BYTE_MASKS, call.with_tensors(as_bytes).run
    if name in _MASK_TAKERS and torch.uint8 in dtypes:
        yield OldRule.BYTE_MASKS, _with_boolean_mask(call).run
    if name in ("view", "view_as") and "view size is not compatible" in str(error):
        yield (
            OldRule.CONTIGUOUS_RESULT,
            call.with_tensors(torch.Tensor.contiguous).run,
        )
    if name in _BINARY_LOSSES | POINTWISE_LOSSES and has_other_target_shape(call):
        yield OldRule.TARGET_SHAPE if name in _BINARY_LOSSES else OldRule.POINTWISE_LOSS, with_paired_target(call).run
    if name in _DIVISIONS_IN_PLACE and all(map(is_integer, args)):
        yield OldRule.INTEGER_DIVISION, functools.partial(args[0].div_, *args[1:], rounding_mode="trunc")
    if name == "dot" and any(each.dim() > 1 for each in tensors):
        yield OldRule.FLAT_DOT, call.with_tensors(torch.flatten).run
    # Any other failure of a backward pass leaves gradients half summed.
    is_misshapen_seed = name == "backward" and "Mismatch in shape" in str(error)
    if (name in _VECTOR_TAKERS or is_misshapen_seed) and any(each.dim() == 0 for each in tensors):
        yield OldRule.SCALAR_AS_VECTOR, call.with_tensors(lambda each: each if each.dim() else each.unsqueeze(0)).run
    elif name == "cat" and len({each.dim() for each in tensors}) > 1:
        rank = max(each.dim() for each in tensors)
        yield OldRule.PADDED_CAT, call.with_tensors(lambda each: each[(..., *[None] * (rank - each.dim()))]).run


def is_first_item(call: Operation) -> bool:
    return call.name == "__getitem__" and type(call.args[1]) is int and call.args[1] == 0


def has_other_target_shape(loss: Operation) -> bool:
    given, target = loss.argument(0, "input"), loss.argument(1, "target")
    return isinstance(target, torch.Tensor) and given.shape != target.shape and given.numel() == target.numel()


def with_paired_target(loss: Operation) -> Operation:
    given, target = loss.argument(0, "input"), loss.argument(1, "target")
    return loss.with_tensors(lambda each: each.reshape(given.shape) if each is target else each)


def as_bytes(tensor: Any) -> Any:
    return tensor.byte() if tensor.dtype == torch.bool else tensor


def as_mask(tensor: Any) -> Any:
    if tensor.dtype != torch.uint8:
        return tensor
    return (tensor != 0) & (tensor != 254)  # `~` made 254 of a 1, where it used to make 0


def _with_boolean_mask(call: Operation) -> Operation:
    is_first = call.name == "where" and call.function is torch.where
    mask = call.argument(0 if is_first else 1, "condition" if call.name == "where" else "mask")
    masks = mask if isinstance(mask, tuple) else (mask,)
    return call.with_tensors(lambda each: as_mask(each) if any(each is one for one in masks) else each)
