"""The values that annotations and classes stand for."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.tensor_types import named_type
from torchlift.analysis.project.classes import Classes
from torchlift.analysis.syntax.tree import last_name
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
    Kind,
    Value,
    join,
    sequence,
    tuple_of,
)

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


def instance_of(classes: Classes, owner: ast.ClassDef) -> Value:
    return (MODULE if classes.is_module(owner) else OBJECT).but(source=owner)


def annotated(classes: Classes, annotation: ast.expr | None) -> Value:
    match annotation:
        case None:
            return UNKNOWN
        case ast.Constant(None):
            return NONE
        case ast.Constant(str(text)):
            return _quoted(text)
        case ast.BinOp(left, ast.BitOr(), right):
            return join([annotated(classes, left), annotated(classes, right)])
        case ast.Subscript(generic) if _project_class(classes, generic):
            return annotated(classes, generic)
        case ast.Subscript(generic, inner):
            return _generic(classes, generic, inner.elts if isinstance(inner, ast.Tuple) else [inner])
    return _named(classes, annotation)


def _named(classes: Classes, annotation: ast.expr) -> Value:
    name = classes.names.resolve(annotation) or ""
    if made := named_type(name):
        # `FloatTensor` in an annotation is often written for any float.
        return TENSOR.but(dtype="floating" if made.dtype == "float32" else made.dtype)
    if name in _NAMED_TYPES:
        return _NAMED_TYPES[name]
    if name.startswith("torch.nn.") and not name.endswith("PackedSequence"):
        return MODULE
    if owner := _project_class(classes, annotation):
        return instance_of(classes, owner)
    if name.startswith(("builtins.", "typing.", "collections.")):
        return _generic(classes, annotation, [])
    return OBJECT if name.startswith("torch.") else UNKNOWN


def _project_class(classes: Classes, node: ast.expr) -> ast.ClassDef | None:
    origins = classes.names.origins(node)
    return origins[0] if len(origins) == 1 and isinstance(origins[0], ast.ClassDef) else None


def _quoted(text: str) -> Value:
    plain = {"torch.Tensor": TENSOR, "Tensor": TENSOR, "np.ndarray": ARRAY, "int": INT, "float": FLOAT, "None": NONE}
    if text.startswith("Optional[") and text.endswith("]"):
        text = text[len("Optional[") : -1] + "|None"
    return join(plain.get(part.strip(), UNKNOWN) for part in text.split("|"))


def _generic(classes: Classes, generic: ast.expr, inner: list[ast.expr]) -> Value:
    name = (last_name(generic) or "").lower()
    parts = [annotated(classes, each) for each in inner if not (isinstance(each, ast.Constant) and each.value is ...)]
    if name in ("optional", "union") and parts:
        return join([*parts, NONE] if name == "optional" else parts)
    if name == "tuple" and parts and len(parts) == len(inner):
        return tuple_of(*parts)
    if name in _SEQUENCES:
        return sequence(parts[0] if parts else UNKNOWN).but(is_list=name == "list")
    if name in ("dict", "mapping"):
        return sequence(parts[-1] if parts else UNKNOWN, kind=Kind.MAPPING)
    if name == "annotated" and parts:
        return parts[0]
    return ARRAY if name == "ndarray" else UNKNOWN
