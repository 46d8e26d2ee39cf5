"""The value of a call: finds out what is called, and asks the part that knows it."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.annotations import instance_of
from torchlift.analysis.infer.call_graph import CallGraph
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.library_calls import library_call
from torchlift.analysis.infer.nn_calls import module_method, module_output
from torchlift.analysis.infer.numpy_calls import array_method
from torchlift.analysis.infer.tensor_types import tensor_type
from torchlift.analysis.infer.torch_calls import TorchCall
from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.project.classes import Classes
from torchlift.analysis.syntax.scopes import scope_for
from torchlift.analysis.syntax.tree import literal
from torchlift.analysis.values import (
    INT,
    NONE,
    NOTHING,
    OBJECT,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    join,
    sequence,
    tuple_of,
)

_LOADER = "torch.utils.data.DataLoader"


def call_value(evaluator: Evaluator, call_graph: CallGraph, call: ast.Call) -> Value:
    function = call.func
    if not isinstance(function, ast.Constant) and (made := tensor_type(evaluator.classes, function)):
        return TorchCall(evaluator, call, call.args).constructed(made)
    if name := evaluator.names.resolve(function):
        return library_call(evaluator, name, call)
    origins = evaluator.names.origins(function)
    owners = [origin for origin in origins if isinstance(origin, ast.ClassDef)]
    if owners and len(owners) == len(origins):
        if all(_is_plain_loader(evaluator.classes, owner) for owner in owners):
            return library_call(evaluator, _LOADER, call)
        return join(instance_of(evaluator.classes, owner) for owner in owners)
    if callee := call_graph.callee(call):
        return evaluator.returns(callee)
    target = evaluator.value(function)
    if not target.kinds:
        return NOTHING
    if target.probably(Kind.MODULE):
        return module_output(evaluator, target, call)
    if isinstance(function, ast.Attribute) and not origins:
        return _method(evaluator, call, function.attr, evaluator.value(function.value))
    return UNKNOWN


def _is_plain_loader(classes: Classes, owner: ast.ClassDef) -> bool:
    """A subclass that only sets a `DataLoader` up."""
    if classes.outside_bases(owner) != {_LOADER}:
        return False
    lineage = classes.lineage(owner)
    is_known = all(classes.names.origins(base) for each in lineage for base in each.bases)
    return is_known and all(scope_for(each).bindings.keys() <= {"__init__"} for each in lineage)


def _method(evaluator: Evaluator, call: ast.Call, name: str, receiver: Value) -> Value:
    if receiver.probably(Kind.MODULE):
        return module_method(name, receiver)
    if receiver.probably(Kind.MAPPING) and name in ("get", "pop", "values", "items", "copy"):
        return _mapping_method(evaluator, call, name, receiver)
    torch_call = TorchCall(evaluator, call, call.args)
    found = []
    if receiver.may_be(Kind.TENSOR | Kind.BATCH):
        found.append(torch_call.method(name, receiver))
    if receiver.may_be(Kind.ARRAY):
        found.append(array_method(torch_call, name, receiver))
    if receiver.may_be(Kind.UNKNOWN) or not found:
        found.append(_unknown_method(torch_call, name, receiver))
    return join(found)


def _mapping_method(evaluator: Evaluator, call: ast.Call, name: str, mapping: Value) -> Value:
    item = mapping.element or UNKNOWN
    match name:
        case "values":
            return sequence(item)
        case "items":
            return sequence(tuple_of(UNKNOWN, item))
        case "copy":
            return mapping
    if len(call.args) > 1:
        return join([item, evaluator.value(call.args[1])])
    return join([item, NONE]) if name == "get" else item


def _unknown_method(call: TorchCall, name: str, receiver: Value) -> Value:
    if name == "parse_args":
        return OBJECT.but(source=call.node)
    if name in ("index", "count", "item") and not receiver.may_be(Kind.OBJECT):
        return INT.but(dtype=None if name == "item" else "integer", certainty=Certainty.LIKELY)
    if name == "get" and len(call.arguments) == 1 and isinstance(literal(call.arguments[0]), str):
        return join([UNKNOWN, NONE])
    if receiver.may_be(Kind.UNKNOWN) and name in vocabulary.TENSOR_METHODS:
        # Not known to be a tensor; but if it is one, this much holds.
        result = call.method(name, receiver)
        if result.is_tensor:
            return result.but(kinds=Kind.UNKNOWN)
    return UNKNOWN
