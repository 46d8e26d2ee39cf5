"""Writes the factory call for a legacy constructor."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torchlift.api import (
    Certainty,
    Change,
    Code,
    Context,
    Fix,
    Kind,
    TensorType,
    ancestors,
    code,
    method_call,
    replace,
    same_tree,
    vocabulary,
)
from torchlift_codemods._shared import fix_by_evidence, guess, is_in_module, is_sure
from torchlift_codemods.legacy._chain import Chain
from torchlift_codemods.legacy._placement import Device, dtype_code

FOLLOWS_INPUT = "the new tensor follows its model's dtype, device and layout; contiguous float32 gives the same values"


@dataclass(frozen=True)
class Construction:
    changes: list[Change]
    certainty: Certainty
    #: What a guess takes the argument to be.
    assumption: str = ""
    note: str = ""


def fix_for(constructions: list[Construction], *others: Change) -> Fix:
    changes = [*(change for each in constructions for change in each.changes), *others]
    weakest = min(constructions, key=lambda each: each.certainty)
    if weakest.certainty is Certainty.ASSUMED:
        return guess(changes, weakest.assumption)
    return fix_by_evidence(changes, proven=weakest.certainty is Certainty.PROVEN, note=weakest.note)


def assumption(chain: Chain, context: Context) -> str:
    if chain.data is not None:
        return f"`{context.source(chain.data)}` is data, not a size"
    return f"`{context.source(chain.sizes[0])}` is a size, not data" if chain.sizes else ""


def construct(chain: Chain, made: TensorType, device: Device, context: Context) -> Construction:
    follows = chain.like is not None and _is_on_device_of(chain, made, device, context)
    device = _absorb_move(chain, made, device, follows, context)
    follows = chain.like is not None and _is_on_device_of(chain, made, device, context)
    options = [] if follows or device.code is None else [code("device=$device", device=device.code)]
    dtype = [code("dtype=$dtype", dtype=dtype_code(made, context))]
    is_tensor_call = chain.data is None or context.value(chain.data).only(Kind.SEQUENCE)
    if is_tensor_call and (wanted := chain.next_call("requires_grad_")) and not wanted.args and not wanted.keywords:
        chain.outer, options = wanted, [*options, code("requires_grad=True")]
    note = ""
    if chain.data is not None:
        call = _from_data(chain.data, made, dtype + options, context)
    elif chain.like is not None:
        like = context.value(chain.like)
        keeps_dtype = not (like.is_floating and is_sure(like) and made.dtype in (None, "float32"))
        call, note = like_call(chain, (dtype if keeps_dtype else []) + options, context), FOLLOWS_INPUT
    else:
        is_default = made.dtype is None and not (chain.fill_value and not context.value(chain.fill_value).is_floating)
        call = code(
            f"torch.{chain.factory}($given)",
            given=[*size_arguments(chain, context), *([] if is_default else dtype), *options],
        )
    changes = [*([] if follows else device.setup), *chain.cleanup, replace(chain.outer, call)]
    return Construction(changes, chain.certainty, assumption(chain, context), note)


def size_arguments(chain: Chain, context: Context, *, as_one: bool = False) -> list[ast.expr | Code]:
    """The size, and the fill value if there is one."""
    sizes: list[ast.expr | Code] = [*chain.sizes] or [code("0")]
    is_whole = len(chain.sizes) == 1 and context.value(chain.sizes[0]).only(Kind.SIZE | Kind.SEQUENCE)
    if (chain.fill_value is not None or as_one) and not is_whole:
        sizes = [code("($sizes,)", sizes=sizes)]
    return [*sizes, chain.fill_value] if chain.fill_value is not None else sizes


def like_call(chain: Chain, options: list[Code], context: Context) -> Code:
    assert chain.like is not None
    methods = {called[0] for use in context.uses(chain.outer) if (called := method_call(use.node))}
    is_viewed = any(_is_viewed(node) for node in (chain.outer, *(context.readers(chain.outer) or ())))
    # `*_like` copies the strides: other draws, and a `view` that raises.
    if is_viewed or (chain.is_random and context.value(chain.like).permuted) or "resize_" in methods:
        options = [*options, code("memory_format=torch.contiguous_format")]
    value = [chain.fill_value] if chain.fill_value is not None else []
    return code(f"torch.{chain.factory}_like($x, $value, $options)", x=chain.like, value=value, options=options)


def _is_viewed(node: ast.AST) -> bool:
    while (called := method_call(node)) and vocabulary.is_in_place(called[0]):
        node = called[1]
    return called is not None and called[0] in ("view", "view_as")


def _from_data(data: ast.expr, made: TensorType, options: list[Code], context: Context) -> Code:
    value = context.value(data)
    if value.only(Kind.TENSOR | Kind.BATCH) and made.dtype is None:
        options = options[1:]  # `torch.Tensor(t)` keeps the dtype of `t`
    # `as_tensor` shares memory with an array or a tensor exactly where the legacy constructor did.
    function = "tensor" if value.only(Kind.SEQUENCE) else "as_tensor"
    return code(f"torch.{function}($data, $options)", data=data, options=options)


def _absorb_move(chain: Chain, made: TensorType, device: Device, follows: bool, context: Context) -> Device:
    """`.cuda()` becomes `device=`, except after a draw: the CPU's generator gives other numbers."""
    move = chain.next_call("cuda", "to")
    if move is None or move.keywords or made.cuda is not False:
        return device
    if chain.is_random and not (follows and chain.like and _meets(chain.outer, chain.like, context)):
        return device
    if not move.args and method_call(chain.outer) == ("cuda", move):
        chain.outer = move
        return Device(code('"cuda"'))
    if len(move.args) == 1 and context.value(move.args[0]).only(Kind.DEVICE | Kind.STRING):
        target, chain.outer = move.args[0], move
        source = target.value if isinstance(target, ast.Attribute) and target.attr == "device" else None
        return Device(code("$device", device=target), follows=source)
    return device


def _is_on_device_of(chain: Chain, made: TensorType, device: Device, context: Context) -> bool:
    """Whether the new tensor belongs on its model's device, so that `device=` can be left out."""
    assert chain.like is not None
    if device.code is None:
        return True
    if device.follows is not None:
        return same_tree(device.follows, chain.like)
    if _meets(chain.outer, chain.like, context):
        return True
    return is_in_module(chain.outer, context) and not context.value(chain.like).host and made.cuda is None


def _meets(made: ast.expr, other: ast.expr, context: Context) -> bool:
    """Whether the two are operands of one operation, which torch allows only on one device."""
    for use in context.uses(made):
        operation = next((each for each in ancestors(use.node) if not isinstance(each, ast.Attribute)), None)
        operands: list[ast.expr] = []
        if isinstance(operation, ast.BinOp):
            operands = [operation.left, operation.right]
        elif isinstance(operation, ast.Call) and isinstance(operation.func, ast.Attribute):
            if operation.func.attr.rstrip("_") in vocabulary.ARITHMETIC:
                operands = [operation.func.value, *operation.args]
        is_moved = use.node is not made and isinstance(use.node, ast.Call) and not context.resolve(use.node.func)
        if not is_moved and any(same_tree(each, other) and context.is_same_at(other, each) for each in operands):
            return True
    return False
