"""The values of attributes: of tensors, modules, the project's objects and command-line options."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlift.analysis.infer.arithmetic import NUMERIC
from torchlift.analysis.infer.evidence import refine
from torchlift.analysis.infer.usage import Role, is_loaded
from torchlift.analysis.project.classes import decorator_names, self_class
from torchlift.analysis.project.options import find_option
from torchlift.analysis.syntax.scopes import scope_for
from torchlift.analysis.syntax.tree import (
    FUNCTIONS,
    Module,
    dotted,
    keyword,
    last_name,
    literal,
    module_of,
    parent,
    remembered_by_name,
)
from torchlift.analysis.values import (
    BOOL,
    DEVICE,
    FLOAT,
    INT,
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
)

if TYPE_CHECKING:
    from torchlift.analysis.infer.inference import Inference

_LAYER_TENSORS = ("weight", "bias", "running_mean", "running_var")
_LAYER_SIZES = frozenset({"in_features", "out_features", "in_channels", "out_channels", "num_features", "hidden_size"})


def attribute_value(inference: Inference, node: ast.Attribute) -> Value:
    base, name = inference.value(node.value), node.attr
    if not base.kinds:
        return base
    if isinstance(base.source, ast.ClassDef):
        member = inference.memoised((base.source, name), lambda: _member(inference, base.source, name))  # type: ignore[arg-type]
        if member.kinds is not Kind.UNKNOWN or not base.may_be(Kind.MODULE):
            return member.at_most(base.certainty)
    if base.probably(NUMERIC):
        return _numeric_attribute(base, name)
    if name.startswith(_LAYER_TENSORS) and name.partition("_")[2][:2] in ("", "ih", "hh", "me", "va"):
        if base.probably(Kind.MODULE):
            return TENSOR.but(dtype="floating", certainty=base.certainty)
        if base.kinds is Kind.UNKNOWN and last_name(parent(node) or node) == "data":
            return TENSOR.but(dtype="floating").at_most(Certainty.LIKELY)
    if base.probably(Kind.MODULE) and name in _LAYER_SIZES | {"training"}:
        return BOOL if name == "training" else INT
    if not base.may_be(Kind.UNKNOWN | Kind.OBJECT):
        return UNKNOWN
    if name == "grad":
        return TENSOR.but(dtype="floating").at_most(Certainty.LIKELY)
    if name in ("shape", "device", "is_cuda", "ndim"):
        return _numeric_attribute(base, name)
    return _setting(inference, node, base)


def _numeric_attribute(base: Value, name: str) -> Value:
    match name:
        case "shape":
            # An array's shape is a plain tuple, which the legacy constructors read as data.
            if base.only(Kind.TENSOR | Kind.BATCH | Kind.NONE):
                return SIZE.but(certainty=base.certainty)
            return sequence(INT, kind=Kind.SEQUENCE if base.only(Kind.ARRAY) else Kind.SIZE | Kind.SEQUENCE)
        case "data" if base.probably(Kind.TENSOR | Kind.BATCH):
            return base.but(kinds=Kind.TENSOR | (base.kinds & Kind.UNKNOWN), grad=False, source=None)
        case "grad":
            return base.but(dtype="floating", grad=True, source=None)
        case "T" | "mT":
            return base.but(permuted=True, source=None)
        case "device":
            return DEVICE
        case "is_cuda" | "requires_grad":
            return BOOL
        case "ndim" | "size" if name == "ndim" or base.only(Kind.ARRAY):
            return INT
    return UNKNOWN


def _member(inference: Inference, owner: ast.ClassDef, name: str) -> Value:
    classes = inference.classes
    if method := classes.method(owner, name):
        is_property = decorator_names(method) & {"property", "cached_property", "setter"}
        return inference.returns(method) if is_property else OBJECT.but(source=method)
    mentions = classes.mentions(owner, name)
    stores: list[ast.AST] = [each for each in mentions if isinstance(each.ctx, ast.Store)]
    stores += [b for each in classes.lineage(owner) for b in scope_for(each).bindings.get(name, ())]
    found = [inference.stored(store) for store in stores if not isinstance(store, FUNCTIONS)]
    found += [inference.value(given) for given in _registered(inference, owner, name)]
    if not found:
        return UNKNOWN
    found += [inference.stored(store) for store in _outside_stores(inference, owner, name)]
    value = join(found)
    loads = [each for each in mentions if is_loaded(each)]
    if value.kinds is Kind.NONE:
        value = join([value, UNKNOWN])
    if not value.is_proven:
        value = refine(value, inference.names, loads, None)
    if value.may_be(Kind.SEQUENCE | Kind.MAPPING):
        return inference.with_additions(value, loads)
    if not value.may_be(Kind.TENSOR):
        return value
    # Modules are moved and cast as a whole, and an attribute is open to every method.
    written = [use for use in inference.usage.uses(*loads) if use.role is not Role.ESCAPE]
    grad = value.grad or inference.usage.may_add_gradient(written)
    rank = None if any(use.role is Role.ALTER for use in written) else value.rank
    return value.but(host=False, dtype="floating" if value.is_floating else value.dtype, grad=grad, rank=rank)


def _registered(inference: Inference, owner: ast.ClassDef, name: str) -> list[ast.expr]:
    methods = ("register_buffer", "register_parameter", "add_module")
    calls = [parent(each) for method in methods for each in inference.classes.mentions(owner, method)]
    return [c.args[1] for c in calls if isinstance(c, ast.Call) and len(c.args) > 1 and literal(c.args[0]) == name]


def _outside_stores(inference: Inference, owner: ast.ClassDef, name: str) -> list[ast.Attribute]:
    """`model.<name> = ...`, on anything that may be an instance of the class."""
    project, own = inference.names.project, module_of(owner)
    if not inference.looks_around(own):
        return []
    modules, _ = project.search([f".{name} = "], own, project.sources.dependents(own.path))
    stores = [each for module in modules for each in _foreign_stores(module, name)]
    receivers = [(each, inference.value(each.value)) for each in stores]
    return [each for each, receiver in receivers if receiver.source is owner or receiver.kinds is Kind.UNKNOWN]


@remembered_by_name
def _foreign_stores(module: Module, name: str) -> list[ast.Attribute]:
    """The assignments to this attribute of anything but `self`."""
    stores = (node for node in module.attributes.get(name, ()) if type(node.ctx) is ast.Store)
    return [node for node in stores if last_name(node.value) != "self" and not self_class(node.value)]


def _setting(inference: Inference, node: ast.Attribute, base: Value) -> Value:
    """A command-line option, or an entry of a configuration object that the project fills in."""
    parsed_in = module_of(base.source) if _is_parsed_options(base) and base.source else None
    if parsed_in and (option := find_option(parsed_in, node.attr)):
        return _option_value(inference, option)
    return inference.memoised((module_of(node), node.attr, dotted(node)), lambda: _shared_setting(inference, node))


def _shared_setting(inference: Inference, node: ast.Attribute) -> Value:
    project, here = inference.names.project, module_of(node)
    nearby = project.sources.neighbourhood(here.path)
    spellings = (f"--{node.attr}", f"--{node.attr.replace('_', '-')}", f".{node.attr} = ")
    modules, is_complete = project.search(spellings, here, nearby) if inference.looks_around(here) else ([], False)
    modules = modules if is_complete else []
    found = [_option_value(inference, option) for module in modules if (option := find_option(module, node.attr))]
    found += [inference.stored(each) for module in modules for each in _foreign_stores(module, node.attr)]
    value = join(found)
    if value.only(Kind.NUMBER | Kind.STRING):
        return value.at_most(Certainty.LIKELY)
    text = dotted(node)
    same = [each for each in here.attributes[node.attr] if dotted(each) == text] if text else []
    return refine(UNKNOWN, inference.names, same, None)


def _is_parsed_options(value: Value) -> bool:
    return isinstance(value.source, ast.Call) and last_name(value.source.func) == "parse_args"


def _option_value(inference: Inference, option: ast.Call) -> Value:
    if literal(keyword(option, "action")) in ("store_true", "store_false"):
        return BOOL
    converter, default = keyword(option, "type"), keyword(option, "default")
    types = {"builtins.int": INT, "builtins.float": FLOAT, "builtins.bool": BOOL, "builtins.str": STRING}
    value = types.get(inference.names.resolve(converter) or "", UNKNOWN) if converter else None
    if value is None:
        value = inference.value(default).at_most(Certainty.LIKELY) if default else STRING
    if keyword(option, "nargs") or keyword(option, "action"):
        return sequence(value) if converter else UNKNOWN
    return join([value, NONE]) if default is not None and literal(default) is None else value
