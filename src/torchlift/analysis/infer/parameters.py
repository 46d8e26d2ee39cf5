"""The values of parameters: from annotations, defaults, call sites and the conventions of `nn.Module`."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from torchlift.analysis.infer.annotations import annotated, instance_of
from torchlift.analysis.infer.call_graph import Callers, CallGraph
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.project.arguments import bind
from torchlift.analysis.project.classes import decorator_names, receiver_of
from torchlift.analysis.syntax.flow import assigned_targets, few_loads_of, loads_of
from torchlift.analysis.syntax.scopes import default_of
from torchlift.analysis.syntax.tree import FUNCTIONS, Function, call_taking, parent
from torchlift.analysis.values import MODULE, OBJECT, UNKNOWN, Certainty, Kind, Value, join, sequence


def parameter_value(evaluator: Evaluator, call_graph: CallGraph, parameter: ast.arg) -> Value:
    arguments = parent(parameter)
    assert isinstance(arguments, ast.arguments)
    function = parent(arguments)
    if parameter is arguments.vararg or parameter is arguments.kwarg:
        return sequence(UNKNOWN, kind=Kind.SEQUENCE if parameter is arguments.vararg else Kind.MAPPING)
    if not isinstance(function, FUNCTIONS):
        return UNKNOWN
    owner = parent(function)
    if parameter is receiver_of(function) and isinstance(owner, ast.ClassDef):
        return OBJECT if "classmethod" in decorator_names(function) else instance_of(evaluator.classes, owner)
    default = default_of(parameter)
    declared = annotated(evaluator.classes, parameter.annotation)
    passed = []
    if not declared.only(Kind.NUMBER | Kind.STRING):
        passed = _passed(evaluator, call_graph.callers(function), function, parameter)
    defaults = [evaluator.value(default)] if default is not None else []
    seen = _from_outside(join([*passed, *defaults]))
    if declared.kinds is not Kind.UNKNOWN:
        if declared.may_be(Kind.TENSOR) and declared.dtype is None and seen.only(declared.kinds):
            declared = declared.but(dtype=seen.dtype, rank=seen.rank, permuted=seen.permuted, detail=Certainty.LIKELY)
        return join([declared, *(each for each in defaults if each.kinds is Kind.NONE)])
    if not passed and (seen.only(Kind.NONE) or not seen.kinds):
        seen = join([seen, UNKNOWN])
    if seen.kinds & ~Kind.NONE is Kind.UNKNOWN and _takes_tensors(evaluator, function, parameter):
        seen = seen.but(kinds=seen.kinds ^ Kind.UNKNOWN | Kind.TENSOR, certainty=Certainty.ASSUMED)
    if seen.certainty is Certainty.ASSUMED and _may_be_for_numpy(evaluator, function, parameter):
        return seen.but(kinds=seen.kinds | Kind.UNKNOWN)
    return seen


def _passed(evaluator: Evaluator, callers: Callers, function: Function, parameter: ast.arg) -> list[Value]:
    found = []
    if callers.incomplete:
        found.append(UNKNOWN)
    if callers.applications:
        found.append(MODULE)
    for call in callers.calls:
        bound = bind(function, call)
        if bound is not None and parameter in bound:
            given = bound[parameter]
            found.append(UNKNOWN if given is None else evaluator.value(given))
    return found


def _from_outside(value: Value) -> Value:
    """Callers outside the project may pass a tensor with a gradient, or from another device."""
    if value.may_be(Kind.TENSOR):
        value = value.but(grad=True, host=False)
    if value.element is not None:
        element, items = _from_outside(value.element), value.items and tuple(map(_from_outside, value.items))
        value = value.but(element=element, items=items, grad=value.grad or element.grad)
    return value.at_most(Certainty.LIKELY)


def _takes_tensors(evaluator: Evaluator, function: Function, parameter: ast.arg) -> bool:
    """Whether TorchScript, or the custom of `forward`, makes this a tensor."""
    default = default_of(parameter)
    if default is not None and not evaluator.value(default).only(Kind.NONE):
        return False
    if "script" in decorator_names(function):
        return True
    owner = parent(function)
    if function.name != "forward" or not isinstance(owner, ast.ClassDef):
        return False
    is_function = "torch.autograd.Function" in evaluator.classes.outside_bases(owner)
    if not evaluator.classes.is_module(owner) and not is_function:
        return False
    if is_function and parameter is function.args.args[0]:
        return False
    return not any(_is_used_as_container(load) for load in loads_of(parameter))


def _may_be_for_numpy(evaluator: Evaluator, function: Function, parameter: ast.arg) -> bool:
    """What goes to NumPy is as often a number, a list or an array, unless it is the first input of a `forward`."""
    is_input = function.name == "forward" and parameter in [*function.args.posonlyargs, *function.args.args][:2]
    return not is_input and _reaches_numpy(evaluator, loads_of(parameter))


def _reaches_numpy(evaluator: Evaluator, reads: Iterable[ast.AST], depth: int = 3) -> bool:
    """Whether one of them does: as it is, or through arithmetic, indexing and variables."""
    later: set[ast.Name] = set()
    for node in reads:
        while isinstance(above := parent(node), ast.BinOp | ast.UnaryOp | ast.Compare | ast.Subscript):
            node = above
        taker = call_taking(node)
        if taker and (evaluator.names.resolve(taker[0].func) or "").startswith("numpy."):
            return True
        for target in assigned_targets(node) if depth else ():
            if isinstance(target, ast.Name):
                loads = few_loads_of(target)
                if loads is None:
                    return True  # too many to follow, so one may
                later.update(loads)
    return bool(later) and _reaches_numpy(evaluator, later, depth - 1)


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
