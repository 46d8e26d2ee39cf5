"""The values that NumPy's functions and an array's methods give."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.arithmetic import elementwise, stacked
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.torch_calls import TorchCall
from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.syntax.tree import argument, is_unpacking, keyword, last_name, literal
from torchlift.analysis.values import ARRAY, NUMBER, OBJECT, UNKNOWN, Certainty, Kind, Value, sequence

_SAMPLED_DTYPES = {"choice": None, "randint": "integer", "random_integers": "integer", "binomial": "integer"}


def array_method(call: TorchCall, name: str, receiver: Value) -> Value:
    """The result for a receiver that is an ndarray."""
    if name == "astype":
        dtype = _numpy_dtype(call.given(0, "dtype"))
        return ARRAY.but(dtype=dtype, rank=receiver.rank, certainty=receiver.certainty, detail=receiver.detail)
    if name not in vocabulary.ARRAY_METHODS:
        return UNKNOWN
    if name in vocabulary.NUMPY_REDUCTIONS:
        if is_unpacking(call.node):
            return UNKNOWN.but(grad=False)
        return _numpy_reduction(name, receiver, call.given(0, "axis"))
    result = call.method("clone" if name == "copy" else name, receiver)
    return result.but(kinds=Kind.ARRAY, grad=False) if result.is_tensor else result


def numpy_call(evaluator: Evaluator, name: str, call: ast.Call) -> Value:
    given = [evaluator.value(node) for node in call.args]
    first = given[0] if given else UNKNOWN
    if is_unpacking(call) and (name in vocabulary.NUMPY_REDUCTIONS or name.startswith("random.")):
        return UNKNOWN.but(grad=False)  # an axis or a size may be among what is unpacked
    if name in vocabulary.NUMPY_ELEMENTWISE and given:
        operands = [stacked(each) if each.only(Kind.SEQUENCE) else each for each in given if each.kinds != Kind.NONE]
        floating = name in vocabulary.FLOAT_ELEMENTWISE or name in ("divide", "fabs")
        return elementwise(operands or [UNKNOWN], floating=floating, boolean=name in vocabulary.COMPARISONS)
    if name in vocabulary.NUMPY_REDUCTIONS:
        place = 2 if name.endswith(("norm", "percentile", "quantile")) else 1
        axis = argument(call, place, "axis") or keyword(call, "keepdims")
        several = name.endswith(("percentile", "quantile")) and not (given[1:] and given[1].only(Kind.NUMBER))
        return ARRAY if several else _numpy_reduction(name, stacked(first), axis)
    if name == "where":
        return ARRAY if len(given) > 1 else sequence(ARRAY.but(dtype="int64", rank=1))
    if name in vocabulary.NUMPY_BUILDERS:
        return _built(name, call, first)
    package, _, sampler = name.rpartition(".")
    if package == "random" and sampler in vocabulary.NUMPY_SAMPLERS:
        dtype_name = _SAMPLED_DTYPES.get(sampler, "floating")
        if argument(call, vocabulary.NUMPY_SAMPLERS[sampler], "size"):
            return ARRAY.but(dtype=dtype_name)
        return NUMBER.but(dtype=dtype_name) if all(each.only(Kind.NUMBER) for each in given) else UNKNOWN
    if package == "random" and sampler in ("default_rng", "RandomState", "Generator"):
        return OBJECT
    # No NumPy function gives a tensor that carries a gradient.
    return UNKNOWN.but(grad=False)


def _built(name: str, call: ast.Call, first: Value) -> Value:
    made = stacked(first).but(certainty=Certainty.PROVEN) if name in ("array", "asarray", "copy") else ARRAY
    if name in ("zeros", "ones", "empty", "linspace", "eye"):
        made = made.but(dtype="floating")
    if name in ("arange", "linspace", "flatnonzero"):
        made = made.but(rank=1)
    if name in ("argsort", "flatnonzero", "random.permutation"):
        made = made.but(dtype="int64")
    dtype = keyword(call, "dtype") or (argument(call, 1) if name in ("array", "asarray", "zeros", "ones") else None)
    return made.but(dtype=_numpy_dtype(dtype)) if dtype else made


def _numpy_reduction(name: str, data: Value, axis: ast.expr | None) -> Value:
    dtype = data.dtype
    if name in ("argmax", "argmin", "count_nonzero") or (name in ("sum", "prod") and dtype == "bool"):
        dtype = "integer"
    elif name in ("any", "all"):
        dtype = "bool"
    elif not name.endswith(("sum", "prod", "min", "max", "ptp")):
        dtype = "floating"
    if axis is None or literal(axis) is None:
        return NUMBER.but(dtype=dtype, detail=data.detail)
    return ARRAY.but(dtype=dtype, detail=data.detail)


def _numpy_dtype(node: ast.expr | None) -> str | None:
    if node is None:
        return None
    name = str(node.value) if isinstance(node, ast.Constant) else last_name(node) or ""
    if name.startswith(("float", "double")):
        return "floating"
    if name.startswith("bool"):
        return "bool"
    if name == "uint8":
        return name
    return "integer" if name.startswith(("int", "long")) else None
