"""The values of calls to what lies outside the project. Operators, layers and NumPy have modules of their own."""

from __future__ import annotations

import ast
from functools import cache

from torchlift.analysis.infer.arithmetic import NUMERIC, element_of, elementwise
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.nn_calls import functional_call
from torchlift.analysis.infer.numpy_calls import numpy_call
from torchlift.analysis.infer.torch_calls import TorchCall
from torchlift.analysis.libraries import nn_names, vocabulary
from torchlift.analysis.libraries.torch_names import WRAPPERS
from torchlift.analysis.syntax.tree import argument, last_name, literal
from torchlift.analysis.values import (
    ARRAY,
    BATCH,
    BOOL,
    DEVICE,
    FLOAT,
    FLOAT_TENSOR,
    INT,
    NOTHING,
    NUMBER,
    OBJECT,
    STRING,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    join,
    list_of,
    sequence,
    tuple_of,
)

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


def library_call(evaluator: Evaluator, name: str, call: ast.Call) -> Value:
    if name in _CONSTANT_RESULTS:
        return _CONSTANT_RESULTS[name]
    package, _, short = name.rpartition(".")
    first = evaluator.value(call.args[0]) if call.args and _depends_on_input(name) else None
    if first is not None and not first.kinds:
        return NOTHING
    if name in _PASS_THROUGH:
        return first or UNKNOWN
    if package == "builtins":
        return _builtin(evaluator, short, call)
    if package == "math":
        return BOOL if short.startswith("is") else FLOAT
    if name.startswith("numpy."):
        return numpy_call(evaluator, name.removeprefix("numpy."), call)
    if name.startswith("torch."):
        return _torch(evaluator, package, short, call, first or UNKNOWN)
    if package == "torchvision.models":
        return Value(Kind.MODULE)
    return OBJECT.but(source=call) if short[:1].isupper() and not name.startswith("?") else UNKNOWN


@cache
def _depends_on_input(name: str) -> bool:
    """Following an argument can lead through the whole project, so it is done only where the result may differ."""
    package, _, short = name.rpartition(".")
    if package == "torch.nn.functional":
        return (
            short in vocabulary.ELEMENTWISE
            or short in nn_names.SAME_DTYPE_FUNCTIONS
            or short.startswith(nn_names.SAME_RANK_FUNCTIONS)
        )
    if name.startswith("torch.") and short[:1].isupper():
        return short in ("Variable", "Parameter") or name in _PASS_THROUGH
    return name in _PASS_THROUGH or name.startswith(("torch.", "numpy.", "builtins."))


def _torch(evaluator: Evaluator, package: str, name: str, call: ast.Call, first: Value) -> Value:
    torch_call = TorchCall(evaluator, call, call.args)
    as_tensor = first.but(kinds=Kind.TENSOR, certainty=Certainty.PROVEN, element=None, items=None, source=None)
    if package == "torch":
        return torch_call.function(name)
    if name == "Variable":
        wanted = argument(call, 1, "requires_grad")
        return as_tensor.but(grad=wanted is not None and literal(wanted) is not False)
    if name == "Parameter":
        dtype = "floating" if as_tensor.is_floating else as_tensor.dtype
        return as_tensor.but(dtype=dtype, grad=True, host=False, source=call)
    if name == "data_parallel" and isinstance(first.source, ast.ClassDef):
        forward = evaluator.classes.method(first.source, "forward")
        return evaluator.returns(forward) if forward else UNKNOWN
    if package == "torch.nn.init":
        return as_tensor
    if package == "torch.nn.functional":
        return functional_call(torch_call, name, first)
    if package in ("torch.linalg", "torch.special") and name.endswith(("norm", "inv", "det", "solve", "expit")):
        return FLOAT_TENSOR.but(grad=any(each.grad for each in torch_call.operands()))
    if name == "DataLoader":
        return sequence(_batch(evaluator, argument(call, 0, "dataset")))
    if package.startswith("torch.nn") and name[:1].isupper() and name != "PackedSequence":
        return Value(Kind.MODULE, source=call)
    return OBJECT.but(source=call) if name[:1].isupper() or name.startswith("pack_") else UNKNOWN


def _batch(evaluator: Evaluator, dataset: ast.expr | None) -> Value:
    """A batch carries a gradient only if the dataset is seen to hand out one that does."""
    source = evaluator.value(dataset).source if dataset is not None else None
    held = []
    if isinstance(source, ast.Call) and last_name(source.func) == "TensorDataset":
        held = [evaluator.value(given) for given in source.args]
        return BATCH.but(grad=any(each.grad for each in held), host=all(each.host for each in held))
    if isinstance(source, ast.ClassDef) and (getter := evaluator.classes.method(source, "__getitem__")):
        sample = evaluator.returns(getter)
        held = [each for each in sample.items or [sample] if each.is_tensor and each.is_floating]
    return BATCH.but(grad=any(each.grad for each in held))


def _builtin(evaluator: Evaluator, name: str, call: ast.Call) -> Value:
    given = [evaluator.value(node) for node in call.args]
    if name in ("list", "tuple", "sorted", "reversed", "set"):
        return sequence(element_of(given[0]) if given else NOTHING).but(is_list=name in ("list", "sorted"))
    if name == "dict":
        return sequence(UNKNOWN if given or call.keywords else NOTHING, kind=Kind.MAPPING)
    if not given or any(isinstance(node, ast.Starred) for node in call.args):
        return UNKNOWN
    return _builtin_of(name, given)


def _builtin_of(name: str, given: list[Value]) -> Value:
    """For a builtin that is given one argument or more."""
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
