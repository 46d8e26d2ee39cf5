"""The values that the layers and functions of `torch.nn` give."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.torch_calls import TorchCall
from torchlift.analysis.libraries import nn_names, vocabulary
from torchlift.analysis.syntax.tree import keyword, last_name, literal
from torchlift.analysis.values import (
    FLOAT_TENSOR,
    MODULE,
    STRING,
    TENSOR,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    sequence,
    tuple_of,
)


def module_output(evaluator: Evaluator, module: Value, call: ast.Call) -> Value:
    """What calling one of torch's own layers gives."""
    built = module.source
    name = last_name(built.func) or "" if isinstance(built, ast.Call) else ""
    if not name or not isinstance(built, ast.Call):
        return UNKNOWN
    if name in nn_names.PAIR_LAYERS:
        state = tuple_of(FLOAT_TENSOR, FLOAT_TENSOR) if name == "LSTM" else FLOAT_TENSOR
        return tuple_of(UNKNOWN if name != "LSTMCell" else FLOAT_TENSOR, state)
    if name.endswith("Loss"):
        return _loss(built).at_most(module.certainty)
    if keyword(built, "return_indices"):
        return UNKNOWN
    is_needed = name.startswith(nn_names.SAME_RANK_LAYERS) or name in nn_names.SAME_DTYPE_LAYERS
    given = evaluator.value(call.args[0]) if call.args and is_needed else UNKNOWN
    if name.startswith(nn_names.SAME_RANK_LAYERS) and given.rank is not None:
        return FLOAT_TENSOR.but(rank=given.rank, detail=given.detail).at_most(module.certainty)
    if name in nn_names.SAME_DTYPE_LAYERS:
        result = FLOAT_TENSOR if given.is_floating else FLOAT_TENSOR.but(detail=Certainty.LIKELY)
        return result.at_most(Certainty.LIKELY if name in ("Sequential", "Identity") else module.certainty)
    return FLOAT_TENSOR.at_most(module.certainty)


def module_method(name: str, module: Value) -> Value:
    tensor = TENSOR.but(dtype="floating" if "parameters" in name else None)
    if name in vocabulary.CONVERTING or name in nn_names.CHAINING_METHODS:
        return module
    results = {
        "parameters": sequence(tensor),
        "buffers": sequence(tensor),
        "named_parameters": sequence(tuple_of(STRING, tensor)),
        "named_buffers": sequence(tuple_of(STRING, tensor)),
        "modules": sequence(MODULE),
        "children": sequence(MODULE),
        "named_modules": sequence(tuple_of(STRING, MODULE)),
        "named_children": sequence(tuple_of(STRING, MODULE)),
        "state_dict": sequence(tensor.but(grad=False), kind=Kind.MAPPING),
    }
    return results.get(name, UNKNOWN).at_most(module.certainty)


def functional_call(call: TorchCall, name: str, first: Value) -> Value:
    """`torch.nn.functional.<name>(first, ...)`."""
    if name in vocabulary.ELEMENTWISE:
        return call.function(name)
    if name.endswith(nn_names.LOSS_FUNCTIONS):
        return _loss(call.node)
    if keyword(call.node, "return_indices"):
        return UNKNOWN
    if name.startswith(nn_names.SAME_RANK_FUNCTIONS):
        return FLOAT_TENSOR if first.rank is None else FLOAT_TENSOR.but(rank=first.rank, detail=first.detail)
    if name in nn_names.SAME_DTYPE_FUNCTIONS:
        return TENSOR.but(dtype=first.dtype, detail=first.detail)
    return FLOAT_TENSOR


def _loss(call: ast.Call) -> Value:
    """Scalar, unless the call may have turned the reduction off."""
    reduction, reduce = keyword(call, "reduction"), keyword(call, "reduce")
    is_scalar = reduction is None or literal(reduction) in ("mean", "sum", "batchmean", "elementwise_mean")
    is_scalar &= (reduce is None or literal(reduce) is True) and all(given.arg for given in call.keywords)
    is_scalar &= not any(literal(given) in (False, "none") for given in call.args[1:])
    return FLOAT_TENSOR.but(rank=0 if is_scalar else None)
