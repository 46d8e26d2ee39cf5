"""The values of parameters: from annotations, defaults, call sites and the conventions of `nn.Module`."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlift.analysis.infer.tensor_types import named_type
from torchlift.analysis.project.arguments import bind
from torchlift.analysis.project.classes import decorator_names, receiver_of
from torchlift.analysis.syntax.flow import loads_of
from torchlift.analysis.syntax.scopes import default_of
from torchlift.analysis.syntax.tree import FUNCTIONS, Function, last_name, parent
from torchlift.analysis.values import (
    ARRAY,
    BATCH,
    BOOL,
    DEVICE,
    FLOAT,
    INT,
    MODULE,
    NONE,
    OBJECT,
    SIZE,
    STRING,
    TENSOR,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    join,
    sequence,
    tuple_of,
)

if TYPE_CHECKING:
    from torchlift.analysis.infer.inference import Inference

_NAMED_TYPES = {
    "builtins.int": INT,
    "builtins.float": FLOAT,
    "builtins.bool": BOOL,
    "builtins.str": STRING,
    "builtins.slice": Value(Kind.SLICE),
    "builtins.range": sequence(INT),
    "numpy.ndarray": ARRAY,
    "numpy.typing.NDArray": ARRAY,
    "torch.Size": SIZE,
    "torch.device": DEVICE,
    "torch.autograd.Variable": TENSOR,
    "torch.nn.Parameter": TENSOR.but(dtype="floating"),
    "torch.utils.data.DataLoader": sequence(BATCH),
}
_SEQUENCES = frozenset({"list", "tuple", "sequence", "iterable", "iterator", "set"})


def parameter_value(inference: Inference, parameter: ast.arg) -> Value:
    arguments = parent(parameter)
    assert isinstance(arguments, ast.arguments)
    function = parent(arguments)
    if parameter is arguments.vararg or parameter is arguments.kwarg:
        return sequence(UNKNOWN, kind=Kind.SEQUENCE if parameter is arguments.vararg else Kind.MAPPING)
    if not isinstance(function, FUNCTIONS):
        return UNKNOWN
    owner = parent(function)
    if parameter is receiver_of(function) and isinstance(owner, ast.ClassDef):
        return OBJECT if "classmethod" in decorator_names(function) else instance_of(inference, owner)
    default = default_of(parameter)
    declared = annotated(inference, parameter.annotation)
    passed = _passed(inference, function, parameter) if not declared.only(Kind.NUMBER | Kind.STRING) else []
    defaults = [inference.value(default)] if default is not None else []
    seen = _from_outside(join([*passed, *defaults]))
    if declared.kinds is not Kind.UNKNOWN:
        if declared.may_be(Kind.TENSOR) and declared.dtype is None and seen.only(declared.kinds):
            declared = declared.but(dtype=seen.dtype, rank=seen.rank, permuted=seen.permuted, detail=Certainty.LIKELY)
        return join([declared, *(each for each in defaults if each.kinds is Kind.NONE)])
    if not passed and seen.only(Kind.NONE) | (not seen.kinds):
        seen = join([seen, UNKNOWN])
    if seen.kinds & ~Kind.NONE is Kind.UNKNOWN and _takes_tensors(inference, function, parameter):
        return seen.but(kinds=seen.kinds ^ Kind.UNKNOWN | Kind.TENSOR, certainty=Certainty.ASSUMED)
    return seen


def instance_of(inference: Inference, owner: ast.ClassDef) -> Value:
    return (MODULE if inference.classes.is_module(owner) else OBJECT).but(source=owner)


def annotated(inference: Inference, annotation: ast.expr | None) -> Value:
    match annotation:
        case None:
            return UNKNOWN
        case ast.Constant(None):
            return NONE
        case ast.Constant(str(text)):
            return _quoted(text)
        case ast.BinOp(left, ast.BitOr(), right):
            return join([annotated(inference, left), annotated(inference, right)])
        case ast.Subscript(generic) if _project_class(inference, generic):
            return annotated(inference, generic)
        case ast.Subscript(generic, inner):
            return _generic(inference, generic, inner.elts if isinstance(inner, ast.Tuple) else [inner])
    name = inference.names.resolve(annotation) or ""
    if made := named_type(name):
        # `FloatTensor` in an annotation is often written for any float.
        return TENSOR.but(dtype="floating" if made.dtype == "float32" else made.dtype)
    if name in _NAMED_TYPES:
        return _NAMED_TYPES[name]
    if name.startswith("torch.nn.") and not name.endswith("PackedSequence"):
        return MODULE
    if owner := _project_class(inference, annotation):
        return instance_of(inference, owner)
    if name.startswith(("builtins.", "typing.", "collections.")):
        return _generic(inference, annotation, [])
    return OBJECT if name.startswith("torch.") else UNKNOWN


def _project_class(inference: Inference, node: ast.expr) -> ast.ClassDef | None:
    origins = inference.names.origins(node)
    return origins[0] if len(origins) == 1 and isinstance(origins[0], ast.ClassDef) else None


def _quoted(text: str) -> Value:
    plain = {"torch.Tensor": TENSOR, "Tensor": TENSOR, "np.ndarray": ARRAY, "int": INT, "float": FLOAT, "None": NONE}
    if text.startswith("Optional[") and text.endswith("]"):
        text = text[len("Optional[") : -1] + "|None"
    return join(plain.get(part.strip(), UNKNOWN) for part in text.split("|"))


def _generic(inference: Inference, generic: ast.expr, inner: list[ast.expr]) -> Value:
    name = (last_name(generic) or "").lower()
    parts = [annotated(inference, each) for each in inner if not (isinstance(each, ast.Constant) and each.value is ...)]
    if name in ("optional", "union") and parts:
        return join([*parts, NONE] if name == "optional" else parts)
    if name == "tuple" and parts and len(parts) == len(inner):
        return tuple_of(*parts)
    if name in _SEQUENCES:
        return sequence(parts[0] if parts else UNKNOWN).but(is_list=name == "list")
    if name in ("dict", "mapping"):
        return sequence(parts[-1] if parts else UNKNOWN, kind=Kind.MAPPING)
    return ARRAY if name == "ndarray" else parts[0] if name == "annotated" and parts else UNKNOWN


def _passed(inference: Inference, function: Function, parameter: ast.arg) -> list[Value]:
    callers = inference.callers(function)
    found = [UNKNOWN] * callers.incomplete + [MODULE] * callers.applied_to_modules
    for call in callers.calls:
        bound = bind(function, call)
        if bound is not None and parameter in bound:
            given = bound[parameter]
            found.append(UNKNOWN if given is None else inference.value(given))
    return found


def _from_outside(value: Value) -> Value:
    """Callers outside the project may pass a tensor with a gradient, or from another device."""
    if value.may_be(Kind.TENSOR):
        value = value.but(grad=True, host=False)
    if value.element is not None:
        element, items = _from_outside(value.element), value.items and tuple(map(_from_outside, value.items))
        value = value.but(element=element, items=items, grad=value.grad or element.grad)
    return value.at_most(Certainty.LIKELY)


def _takes_tensors(inference: Inference, function: Function, parameter: ast.arg) -> bool:
    """Whether TorchScript, or the custom of `forward`, makes this a tensor."""
    default = default_of(parameter)
    if default is not None and not inference.value(default).only(Kind.NONE):
        return False
    if "script" in decorator_names(function):
        return True
    owner = parent(function)
    if function.name != "forward" or not isinstance(owner, ast.ClassDef):
        return False
    is_function = "torch.autograd.Function" in inference.classes.outside_bases(owner)
    if not inference.classes.is_module(owner) and not is_function:
        return False
    if is_function and parameter is function.args.args[0]:
        return False
    return not any(_is_used_as_container(load) for load in loads_of(parameter))


def _is_used_as_container(load: ast.Name) -> bool:
    match parent(load):
        case ast.For() | ast.comprehension() | ast.Starred() | ast.Assign([ast.Tuple() | ast.List()]):
            return True
        case ast.Subscript(value, ast.Constant(str())) if value is load:
            return True
        case ast.Call(ast.Name("zip" | "enumerate")):
            return True
        case ast.Attribute(_, "batch_sizes" | "items" | "keys" | "append" | "get"):
            return True
    return False
