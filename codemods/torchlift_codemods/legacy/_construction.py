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
    Role,
    TensorType,
    code,
    literal,
    method_call,
    replace,
    same_tree,
)
from torchlift_codemods._shared import fix_by_evidence, guess, is_sure
from torchlift_codemods.legacy._chain import Chain
from torchlift_codemods.legacy._likeness import Likeness
from torchlift_codemods.legacy._placement import (
    Device,
    default_device,
    dtype_code,
    is_default_dtype,
    sets_default_device,
)

_FOLLOWS_MODEL = "the noise follows its model's dtype, device and layout; contiguous float32 gives the same values"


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
    likeness = Likeness(chain, chain.like, context) if chain.like is not None else None
    device = _absorb_move(chain, made, device, likeness, context)
    follows = likeness is not None and _is_on_device_of(likeness, device, context)
    if likeness is not None and device.code is None and not follows:
        device = Device(default_device(context))
    options = [] if follows or device.code is None else [code("device=$device", device=device.code)]
    dtype = [code("dtype=$dtype", dtype=dtype_code(made, context))]
    is_tensor_call = chain.data is None or context.value(chain.data).only(Kind.SEQUENCE)
    if is_tensor_call and (wanted := chain.next_call("requires_grad_")) and not wanted.args and not wanted.keywords:
        chain.outer, options = wanted, [*options, code("requires_grad=True")]
    note = ""
    if chain.data is not None:
        call = _from_data(chain.data, made, dtype, options, context)
        call = as_own_object(call, chain, context)
    elif likeness is not None:
        call = like_call(chain, likeness, ([] if _has_dtype_of(likeness, made, chain, context) else dtype) + options)
        note = _FOLLOWS_MODEL if likeness.is_noise else ""
    else:
        is_filled_as_float = chain.fill_value is None or _is_float_literal(chain.fill_value)
        is_default = is_filled_as_float and is_default_dtype(made, chain.outer, context)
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


def like_call(chain: Chain, likeness: Likeness, options: list[Code]) -> Code:
    if likeness.must_be_contiguous:
        options = [*options, code("memory_format=torch.contiguous_format")]
    value = [chain.fill_value] if chain.fill_value is not None else []
    return code(f"torch.{chain.factory}_like($x, $value, $options)", x=likeness.model, value=value, options=options)


def as_own_object(call: Code, chain: Chain, context: Context) -> Code:
    """Given a tensor, the constructor made another object for it, where `as_tensor` gives back the same."""
    assert chain.data is not None
    if not context.value(chain.data).may_be(Kind.TENSOR | Kind.BATCH) or context.is_fresh(chain.data):
        return call
    is_altered = any(use.role is Role.ALTER for use in context.uses(chain.outer))
    return code("$x[...]", x=call) if is_altered else call


def _has_dtype_of(likeness: Likeness, made: TensorType, chain: Chain, context: Context) -> bool:
    """Whether `dtype=` can be left out."""
    model, is_float = context.value(likeness.model), made.dtype in (None, "float32")
    if likeness.is_gradient and is_float and chain.factory in ("ones", "zeros"):
        return True
    if likeness.is_noise and is_float and model.is_floating:
        return is_sure(model)
    return made.dtype is not None and model.dtype == made.dtype and is_sure(model)


def _is_float_literal(node: ast.expr) -> bool:
    return isinstance(literal(node), float)


def _from_data(data: ast.expr, made: TensorType, dtype: list[Code], options: list[Code], context: Context) -> Code:
    value = context.value(data)
    keeps_dtype = value.only(Kind.TENSOR | Kind.BATCH) and made.dtype is None  # as `torch.Tensor(t)` does
    if keeps_dtype or (made.dtype == "int64" and _is_made_of_ints(data, context)):
        dtype = []
    # `as_tensor` shares memory with an array or a tensor exactly where the legacy constructor did.
    function = "tensor" if value.only(Kind.SEQUENCE) else "as_tensor"
    return code(f"torch.{function}($data, $options)", data=data, options=dtype + options)


def _is_made_of_ints(node: ast.expr, context: Context) -> bool:
    """A list that is not empty, and holds only Python's own integers."""
    if not isinstance(node, ast.List) or not node.elts:
        return False
    constants = (literal(context.definition(each) or each) for each in node.elts)
    return all(type(each) is int for each in constants) or all(_is_made_of_ints(each, context) for each in node.elts)


def _absorb_move(chain: Chain, made: TensorType, device: Device, likeness: Likeness | None, context: Context) -> Device:
    """`.cuda()` becomes `device=`, except after a draw: the CPU's generator gives other numbers."""
    move = chain.next_call("cuda", "to")
    if move is None or move.keywords or made.cuda is not False:
        return device
    if chain.is_random and not (likeness and likeness.is_noise):
        return device
    if not move.args and method_call(chain.outer) == ("cuda", move):
        chain.outer = move
        return Device(code('"cuda"'))
    if len(move.args) == 1 and context.value(move.args[0]).only(Kind.DEVICE | Kind.STRING):
        target, chain.outer = move.args[0], move
        source = target.value if isinstance(target, ast.Attribute) and target.attr == "device" else None
        return Device(code("$device", device=target), follows=source)
    return device


def _is_on_device_of(likeness: Likeness, device: Device, context: Context) -> bool:
    """Whether the new tensor belongs on its model's device, so that `device=` can be left out."""
    if device.follows is not None and same_tree(device.follows, likeness.model):
        return True
    is_on_cpu = device.code is None and not sets_default_device(context)
    return likeness.is_beside_model or (is_on_cpu and context.value(likeness.model).host)
