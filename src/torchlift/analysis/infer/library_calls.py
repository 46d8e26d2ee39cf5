"""The values of calls to builtins, NumPy, `torch.nn` and the rest of what lies outside the project."""

from __future__ import annotations

import ast
from functools import cache
from typing import TYPE_CHECKING

from torchlift.analysis.infer.arithmetic import NUMERIC, element_of, elementwise, stacked
from torchlift.analysis.infer.call_graph import WRAPPERS
from torchlift.analysis.infer.torch_calls import Operation
from torchlift.analysis.libraries import vocabulary as words
from torchlift.analysis.syntax.tree import argument, keyword, last_name, literal
from torchlift.analysis.values import (
    ARRAY,
    BATCH,
    BOOL,
    DEVICE,
    FLOAT,
    INT,
    NOTHING,
    NUMBER,
    OBJECT,
    STRING,
    TENSOR,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    join,
    list_of,
    sequence,
    tuple_of,
)

if TYPE_CHECKING:
    from torchlift.analysis.infer.inference import Inference

FLOAT_TENSOR = TENSOR.but(dtype="floating")
_CONSTANT_RESULTS = {
    **dict.fromkeys(["builtins.len", "builtins.int", "builtins.ord", "math.floor", "math.ceil"], INT),
    **dict.fromkeys(["random.randint", "random.randrange", "torch.numel", "torch.cuda.device_count"], INT),
    **dict.fromkeys(["builtins.float", "random.random", "random.uniform", "time.time"], FLOAT),
    **dict.fromkeys(["builtins.bool", "builtins.isinstance", "builtins.hasattr", "torch.cuda.is_available"], BOOL),
    **dict.fromkeys(["builtins.str", "builtins.repr", "os.path.join"], STRING),
    **dict.fromkeys(["cv2.imread", "cv2.resize", "cv2.cvtColor", "skimage.io.imread"], ARRAY),
    "builtins.range": list_of(INT),
    "builtins.xrange": sequence(INT),
    "builtins.slice": Value(Kind.SLICE),
    "math.prod": NUMBER,
    "torch.device": DEVICE,
    "torch.autograd.grad": sequence(FLOAT_TENSOR),
}
_PASS_THROUGH = WRAPPERS | {"tqdm.tqdm", "tqdm.auto.tqdm", "builtins.iter", "itertools.cycle", "itertools.islice"}
_KEEP_DTYPE = words.words("pad one_hot interpolate unfold pixel_shuffle")
_KEEP_RANK = ("dropout", "linear")
_RECURRENT = words.words("RNN GRU LSTM LSTMCell MultiheadAttention")
_SAME_RANK = ("Linear", "Conv", "BatchNorm", "Dropout", "ReLU", "LeakyReLU", "Tanh", "Sigmoid")
_SAME_DTYPE = words.words("Sequential Identity Flatten Dropout ReLU MaxPool2d MaxPool1d ZeroPad2d Upsample")


def library_call(inference: Inference, name: str, call: ast.Call) -> Value:
    if name in _CONSTANT_RESULTS:
        return _CONSTANT_RESULTS[name]
    package, _, short = name.rpartition(".")
    first = inference.value(call.args[0]) if call.args and _depends_on_input(name) else None
    if first is not None and not first.kinds:
        return NOTHING
    if name in _PASS_THROUGH:
        return first or UNKNOWN
    if package == "builtins":
        return _builtin(inference, short, call)
    if package == "math":
        return BOOL if short.startswith("is") else FLOAT
    if name.startswith("numpy."):
        return _numpy(inference, name.removeprefix("numpy."), call)
    if name.startswith("torch."):
        return _torch(inference, package, short, call, first or UNKNOWN)
    if package == "torchvision.models":
        return Value(Kind.MODULE)
    return OBJECT.but(source=call) if short[:1].isupper() and not name.startswith("?") else UNKNOWN


@cache
def _depends_on_input(name: str) -> bool:
    """Following an argument can lead through the whole project, so it is done only where the result may differ."""
    package, _, short = name.rpartition(".")
    if package == "torch.nn.functional":
        return short in words.ELEMENTWISE | _KEEP_DTYPE or short.startswith(_KEEP_RANK)
    if name.startswith("torch.") and short[:1].isupper():
        return short in ("Variable", "Parameter") or name in _PASS_THROUGH
    return name in _PASS_THROUGH or name.startswith(("torch.", "numpy.", "builtins."))


def module_output(inference: Inference, module: Value, call: ast.Call) -> Value:
    """What calling one of torch's own layers gives."""
    built = module.source
    name = last_name(built.func) or "" if isinstance(built, ast.Call) else ""
    if not name or not isinstance(built, ast.Call):
        return UNKNOWN
    if name in _RECURRENT:
        state = tuple_of(FLOAT_TENSOR, FLOAT_TENSOR) if name == "LSTM" else FLOAT_TENSOR
        return tuple_of(UNKNOWN if name != "LSTMCell" else FLOAT_TENSOR, state)
    if name.endswith("Loss"):
        return _loss(built).at_most(module.certainty)
    if keyword(built, "return_indices"):
        return UNKNOWN
    is_needed = name.startswith(_SAME_RANK) or name in _SAME_DTYPE
    given = inference.value(call.args[0]) if call.args and is_needed else UNKNOWN
    if name.startswith(_SAME_RANK) and given.rank is not None:
        return FLOAT_TENSOR.but(rank=given.rank, detail=given.detail).at_most(module.certainty)
    if name in _SAME_DTYPE:
        result = FLOAT_TENSOR if given.is_floating else FLOAT_TENSOR.but(detail=Certainty.LIKELY)
        return result.at_most(Certainty.LIKELY if name in ("Sequential", "Identity") else module.certainty)
    return FLOAT_TENSOR.at_most(module.certainty)


def array_method(operation: Operation, name: str, receiver: Value) -> Value:
    """The result for a receiver that is an ndarray."""
    if name == "astype":
        dtype = _numpy_dtype(operation.given(0, "dtype"))
        return ARRAY.but(dtype=dtype, rank=receiver.rank, certainty=receiver.certainty, detail=receiver.detail)
    if name not in words.ARRAY_METHODS:
        return UNKNOWN
    if name in words.NUMPY_REDUCTIONS:
        return _numpy_reduction(name, receiver, operation.given(0, "axis"))
    result = operation.method("clone" if name == "copy" else name, receiver)
    return result.but(kinds=Kind.ARRAY, grad=False) if result.is_tensor else result


def _loss(call: ast.Call) -> Value:
    """Scalar, unless the call may have turned the reduction off."""
    reduction, reduce = keyword(call, "reduction"), keyword(call, "reduce")
    is_scalar = reduction is None or literal(reduction) in ("mean", "sum", "batchmean", "elementwise_mean")
    is_scalar &= (reduce is None or literal(reduce) is True) and all(given.arg for given in call.keywords)
    is_scalar &= not any(literal(given) in (False, "none") for given in call.args[1:])
    return FLOAT_TENSOR.but(rank=0 if is_scalar else None)


def _torch(inference: Inference, package: str, name: str, call: ast.Call, first: Value) -> Value:
    operation = Operation(inference, call, call.args)
    as_tensor = first.but(kinds=Kind.TENSOR, certainty=Certainty.PROVEN, element=None, items=None, source=None)
    if package == "torch":
        return operation.function(name)
    if name == "Variable":
        wanted = argument(call, 1, "requires_grad")
        return as_tensor.but(grad=wanted is not None and literal(wanted) is not False)
    if name == "Parameter":
        dtype = "floating" if as_tensor.is_floating else as_tensor.dtype
        return as_tensor.but(dtype=dtype, grad=True, host=False, source=call)
    if name == "data_parallel" and isinstance(first.source, ast.ClassDef):
        forward = inference.classes.method(first.source, "forward")
        return inference.returns(forward) if forward else UNKNOWN
    if package == "torch.nn.init":
        return as_tensor
    if package == "torch.nn.functional":
        if name in words.ELEMENTWISE:
            return operation.function(name)
        if name.endswith(("_loss", "cross_entropy", "_with_logits", "kl_div")):
            return _loss(call)
        if keyword(call, "return_indices"):
            return UNKNOWN
        if name.startswith(_KEEP_RANK):
            return FLOAT_TENSOR.but(
                rank=first.rank, detail=first.detail if first.rank is not None else Certainty.PROVEN
            )
        return TENSOR.but(dtype=first.dtype, detail=first.detail) if name in _KEEP_DTYPE else FLOAT_TENSOR
    if package in ("torch.linalg", "torch.special") and name.endswith(("norm", "inv", "det", "solve", "expit")):
        return FLOAT_TENSOR.but(grad=any(each.grad for each in operation.operands()))
    if name == "DataLoader":
        return sequence(_batch(inference, argument(call, 0, "dataset")))
    if package.startswith("torch.nn") and name[:1].isupper() and name != "PackedSequence":
        return Value(Kind.MODULE, source=call)
    return OBJECT.but(source=call) if name[:1].isupper() or name.startswith("pack_") else UNKNOWN


def _batch(inference: Inference, dataset: ast.expr | None) -> Value:
    """A batch carries a gradient only if the dataset is seen to hand out one that does."""
    source = inference.value(dataset).source if dataset is not None else None
    held = []
    if isinstance(source, ast.Call) and last_name(source.func) == "TensorDataset":
        held = [inference.value(given) for given in source.args]
    elif isinstance(source, ast.ClassDef) and (getter := inference.classes.method(source, "__getitem__")):
        sample = inference.returns(getter)
        held = [each for each in sample.items or [sample] if each.is_tensor and each.is_floating]
    return BATCH.but(grad=any(each.grad for each in held))


def _builtin(inference: Inference, name: str, call: ast.Call) -> Value:
    given = [inference.value(node) for node in call.args]
    if name in ("list", "tuple", "sorted", "reversed", "set"):
        return sequence(element_of(given[0]) if given else NOTHING).but(is_list=name in ("list", "sorted"))
    if name == "dict":
        return sequence(UNKNOWN if given or call.keywords else NOTHING, kind=Kind.MAPPING)
    if not given or any(isinstance(node, ast.Starred) for node in call.args):
        return UNKNOWN
    match name:
        case "enumerate":
            return sequence(tuple_of(INT, element_of(given[0])))
        case "zip":
            return sequence(tuple_of(*map(element_of, given)))
        case "next":
            return join([element_of(given[0]), *given[1:]])
        case "abs":
            return given[0]
        case "round":
            return INT if len(given) == 1 else FLOAT
        case "min" | "max":
            return join(given) if len(given) > 1 else element_of(given[0])
        case "sum":
            item = element_of(given[0])
            return elementwise([item, INT]) if item.only(NUMERIC | Kind.NUMBER) else UNKNOWN
        case "getattr" if len(given) == 3:
            return join([UNKNOWN, given[2]])
    return UNKNOWN


def _numpy(inference: Inference, name: str, call: ast.Call) -> Value:
    given = [inference.value(node) for node in call.args]
    first = given[0] if given else UNKNOWN
    if name in words.NUMPY_ELEMENTWISE and given:
        operands = [stacked(each) if each.only(Kind.SEQUENCE) else each for each in given if each.kinds != Kind.NONE]
        floating = name in words.FLOAT_ELEMENTWISE or name in ("divide", "fabs")
        return elementwise(operands or [UNKNOWN], floating=floating, boolean=name in words.COMPARISONS)
    if name in words.NUMPY_REDUCTIONS:
        place = 2 if name.endswith(("norm", "percentile", "quantile")) else 1
        axis = argument(call, place, "axis") or keyword(call, "keepdims")
        several = name.endswith(("percentile", "quantile")) and not (given[1:] and given[1].only(Kind.NUMBER))
        return ARRAY if several else _numpy_reduction(name, stacked(first), axis)
    if name == "where":
        return ARRAY if len(given) > 1 else sequence(ARRAY.but(dtype="int64", rank=1))
    if name in words.NUMPY_BUILDERS:
        made = stacked(first).but(certainty=Certainty.PROVEN) if name in ("array", "asarray", "copy") else ARRAY
        if name in ("zeros", "ones", "empty", "linspace", "eye"):
            made = made.but(dtype="floating")
        if name in ("arange", "linspace", "flatnonzero"):
            made = made.but(rank=1)
        if name in ("argsort", "flatnonzero", "random.permutation"):
            made = made.but(dtype="int64")
        dtype = keyword(call, "dtype") or (argument(call, 1) if name in ("array", "asarray", "zeros", "ones") else None)
        return made.but(dtype=_numpy_dtype(dtype)) if dtype else made
    package, _, sampler = name.rpartition(".")
    if package == "random" and sampler in words.NUMPY_SAMPLERS:
        dtype_name = None if sampler == "choice" else "integer" if "int" in sampler else "floating"
        if argument(call, words.NUMPY_SAMPLERS[sampler], "size"):
            return ARRAY.but(dtype=dtype_name)
        return NUMBER.but(dtype=dtype_name) if all(each.only(Kind.NUMBER) for each in given) else UNKNOWN
    if package == "random" and sampler in ("default_rng", "RandomState", "Generator"):
        return OBJECT
    # No NumPy function gives a tensor that carries a gradient.
    return UNKNOWN.but(grad=False)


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
    name = str(literal(node)) if isinstance(node, ast.Constant) else last_name(node) or "" if node else ""
    if name.startswith(("float", "double")):
        return "floating"
    if name.startswith("bool"):
        return "bool"
    return "uint8" if name == "uint8" else "integer" if name.startswith(("int", "long")) else None
