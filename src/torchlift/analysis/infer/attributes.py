"""The values of attributes: of tensors, modules and the project's objects."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.arithmetic import NUMERIC
from torchlift.analysis.infer.containers import with_additions
from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.evidence import refine
from torchlift.analysis.infer.settings import setting_value
from torchlift.analysis.infer.usage import Role, Usage, Use, is_loaded
from torchlift.analysis.libraries import nn_names
from torchlift.analysis.project.classes import decorator_names, foreign_mentions, foreign_stores
from torchlift.analysis.project.setting_words import write_to
from torchlift.analysis.syntax.scopes import scope_for
from torchlift.analysis.syntax.tree import FUNCTIONS, last_name, literal, module_of, parent
from torchlift.analysis.values import (
    BOOL,
    DEVICE,
    INT,
    OBJECT,
    SIZE,
    TENSOR,
    UNKNOWN,
    Certainty,
    Kind,
    Value,
    join,
    sequence,
)


def attribute_value(evaluator: Evaluator, usage: Usage, node: ast.Attribute) -> Value:
    base, name = evaluator.value(node.value), node.attr
    if not base.kinds:
        return base
    if isinstance(owner := base.source, ast.ClassDef):
        member = evaluator.memoised((owner, name), lambda: _member(evaluator, usage, owner, name))
        if member.kinds is not Kind.UNKNOWN or not base.may_be(Kind.MODULE):
            return member.at_most(base.certainty)
    if base.probably(NUMERIC):
        return _numeric_attribute(base, name)
    if (of_layer := _layer_attribute(base, node)) is not None:
        return of_layer
    if not base.may_be(Kind.UNKNOWN | Kind.OBJECT):
        return UNKNOWN
    if name == "grad":
        return TENSOR.but(dtype="floating").at_most(Certainty.LIKELY)
    if name in ("shape", "device", "is_cuda", "ndim"):
        return _numeric_attribute(base, name)
    return setting_value(evaluator, node, base)


def _layer_attribute(base: Value, node: ast.Attribute) -> Value | None:
    name = node.attr
    if nn_names.is_layer_tensor(name):
        if base.probably(Kind.MODULE):
            return TENSOR.but(dtype="floating", certainty=base.certainty)
        if base.kinds is Kind.UNKNOWN and last_name(parent(node) or node) == "data":
            return TENSOR.but(dtype="floating").at_most(Certainty.LIKELY)
    if not base.probably(Kind.MODULE):
        return None
    if name == "training":
        return BOOL
    return INT if name in nn_names.LAYER_SIZES else None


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


def _member(evaluator: Evaluator, usage: Usage, owner: ast.ClassDef, name: str) -> Value:
    classes = evaluator.classes
    if method := classes.method(owner, name):
        is_property = decorator_names(method) & {"property", "cached_property", "setter"}
        return evaluator.returns(method) if is_property else OBJECT.but(source=method)
    mentions = classes.mentions(owner, name)
    stores: list[ast.AST] = [each for each in mentions if isinstance(each.ctx, ast.Store)]
    stores += [b for each in classes.lineage(owner) for b in scope_for(each).bindings.get(name, ())]
    found = [evaluator.stored(store) for store in stores if not isinstance(store, FUNCTIONS)]
    found += [evaluator.value(given) for given in _registered(evaluator, owner, name)]
    if not found:
        return UNKNOWN
    found += [evaluator.stored(store) for store in _outside_stores(evaluator, owner, name)]
    value = join(found)
    loads = [each for each in mentions if is_loaded(each)]
    if value.kinds is Kind.NONE:
        value = join([value, UNKNOWN])
    if not value.is_proven:
        value = refine(value, evaluator.names, loads, None)
    if value.may_be(Kind.SEQUENCE | Kind.MAPPING):
        return with_additions(evaluator, value, loads)
    if not value.may_be(Kind.TENSOR):
        return value
    # Modules are moved and cast as a whole, and an attribute is open to every method.
    written = _uses_in_sight(usage, *loads)
    grad = value.grad or usage.may_add_gradient(written) or _may_get_graph_outside(evaluator, usage, owner, name)
    rank = None if any(use.role is Role.ALTER for use in written) else value.rank
    return value.but(host=False, dtype="floating" if value.is_floating else value.dtype, grad=grad, rank=rank)


def _uses_in_sight(usage: Usage, *loads: ast.Attribute) -> list[Use]:
    return [use for use in usage.uses(*loads) if use.role is not Role.ESCAPE]


def _registered(evaluator: Evaluator, owner: ast.ClassDef, name: str) -> list[ast.expr]:
    methods = ("register_buffer", "register_parameter", "add_module")
    calls = [parent(each) for method in methods for each in evaluator.classes.mentions(owner, method)]
    return [c.args[1] for c in calls if isinstance(c, ast.Call) and len(c.args) > 1 and literal(c.args[0]) == name]


def _outside_stores(evaluator: Evaluator, owner: ast.ClassDef, name: str) -> list[ast.Attribute]:
    """`model.<name> = ...`, on anything that may be an instance of the class."""
    project, own = evaluator.names.project, module_of(owner)
    if not evaluator.looks_around(own):
        return []
    modules, _ = project.search([write_to(name)], own, project.sources.dependents(own.path))
    stores = [each for module in modules for each in foreign_stores(module, name)]
    return [each for each in stores if _may_be_instance(evaluator, each.value, owner)]


def _may_get_graph_outside(evaluator: Evaluator, usage: Usage, owner: ast.ClassDef, name: str) -> bool:
    """By an assignment or a write in place, also in a file that is only handed the object."""
    project, own = evaluator.names.project, module_of(owner)
    if not evaluator.looks_around(own):
        return True
    modules, is_complete = project.search([write_to(name)], own, project.sources.neighbourhood(own.path))
    if not is_complete:
        return True
    mentions = (each for module in modules for each in foreign_mentions(module, name))
    for mention in (each for each in mentions if _may_be_instance(evaluator, each.value, owner)):
        if isinstance(mention.ctx, ast.Store) and evaluator.stored(mention).grad:
            return True
        if is_loaded(mention) and usage.may_add_gradient(_uses_in_sight(usage, mention)):
            return True
    return False


def _may_be_instance(evaluator: Evaluator, node: ast.expr, owner: ast.ClassDef) -> bool:
    """Of the class, a base or an heir. Where values of several classes meet, none is known."""
    value = evaluator.value(node)
    if isinstance(value.source, ast.ClassDef):
        return value.source in evaluator.classes.family(owner)
    return value.may_be(Kind.UNKNOWN) or (value.source is None and value.may_be(Kind.OBJECT | Kind.MODULE))
