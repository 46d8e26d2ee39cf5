"""Suggests inputs for a function's parameters or a fragment's variables, from inference and from how they are used."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.infer.tensor_types import tensor_type
from torchlift.analysis.libraries import vocabulary as words
from torchlift.analysis.project.arguments import bind
from torchlift.analysis.project.classes import attributes_within, receiver_of, self_class
from torchlift.analysis.project.options import find_option
from torchlift.analysis.syntax.flow import assigned_targets, loads_of
from torchlift.analysis.syntax.scopes import default_of, parameters, scope_of
from torchlift.analysis.syntax.tree import (
    Function,
    call_taking,
    class_of,
    find,
    keyword,
    last_name,
    literal,
    method_call,
    module_of,
    parent,
)
from torchlift.analysis.values import Certainty, Kind, Value

Spec = dict[str, Any]
#: Gives the import name of a file, and has one of its globals loaded.
Requester = Callable[[Path, str], str]

SIDE = 4
_LAYERS = (
    "Linear Conv2d BatchNorm2d Sequential Scorer MSELoss Embedding LSTM GRU ConvTranspose2d Conv1d BatchNorm1d".split()
)
_MODULE_ATTRIBUTES = words.words(
    "weight bias __class__ apply eval train state_dict zero_grad parameters named_parameters modules children cuda to"
)
_TESTS = (ast.Compare, ast.If, ast.IfExp)
_MAX_DEPTH = 3


def constant(value: object, **flags: bool) -> Spec:
    return {"kind": "constant", "value": value, **flags}


class Hints:
    """Specs to try for each slot, best first. `branches` marks those that may lead to other lines."""

    def __init__(self, inference: Inference, request: Requester) -> None:
        self.inference = inference
        self.request = request
        self.slots: dict[str, list[Spec]] = {}

    def add_function(self, function: Function, prefix: str = "", depth: int = 0) -> None:
        receiver, owner = receiver_of(function), parent(function)
        if receiver and isinstance(owner, ast.ClassDef) and function.name != "__init__" and not prefix:
            self.slots["self"] = [{**self._instance("self", owner, depth), "sure": True}]
        for parameter in parameters(function.args):
            if parameter is not receiver and parameter is not function.args.kwarg:
                self._add_parameter(function, parameter, prefix, depth)
        self.add_attributes(class_of(function) or function)

    def add_variable(self, slot: str, uses: Sequence[ast.AST], depth: int = 0) -> None:
        value = self.inference.value(uses[0])
        self.slots[slot] = self._specs(slot, value, uses, depth)

    def add_attributes(self, root: ast.AST) -> None:
        """For attributes and keys of objects that are made up, whatever those objects are called."""
        groups: dict[str, list[ast.AST]] = {}
        for node in find(root, ast.Attribute):
            if isinstance(node.ctx, ast.Load) and not self.inference.names.origins(node):
                if not self.inference.value(node.value).probably(Kind.TENSOR | Kind.ARRAY):
                    name = "saved_tensors" if node.attr == "saved_variables" else node.attr
                    groups.setdefault(f".{name}", []).append(node)
        for item in find(root, ast.Subscript):
            if isinstance(literal(item.slice), str):
                groups.setdefault(f".{literal(item.slice)}", []).append(item)
        for slot, uses in groups.items():
            if slot not in self.slots:
                self.add_variable(slot, uses, _MAX_DEPTH)
                option = find_option(module_of(root), slot[1:])
                default = literal(keyword(option, "default")) if option else None
                if isinstance(default, str | float):
                    self.slots[slot].insert(0, constant(default))

    def _add_parameter(self, function: Function, parameter: ast.arg, prefix: str, depth: int) -> None:
        slot, default = prefix + parameter.arg, default_of(parameter)
        value = self.inference.binding(parameter)
        uses: Sequence[ast.AST] = loads_of(parameter)
        if parameter is function.args.vararg:
            if any(isinstance(parent(use), ast.Subscript | ast.For | ast.comprehension | ast.Assign) for use in uses):
                self.slots[slot] = [{"kind": "list"}]
            return
        is_constructor = function.name == "__init__"
        if is_constructor:
            uses = [*uses, *_called_once_stored(uses)]
        specs = self._specs(slot, value, uses, depth)
        if is_constructor and not any(spec.get("sure") for spec in specs) and not value.may_be(~Kind.UNKNOWN):
            specs = [*specs, constant(SIDE)] if self._by_use(slot, uses, depth) else [constant(SIDE)]
        passed = [
            {**each, "branches": not isinstance(each["value"], int | float)}
            for each in self._passed(function, parameter)
        ]
        is_text_first = passed and not isinstance(passed[0]["value"], int | None)
        specs = [*passed, *specs] if is_text_first else [*specs, *passed]
        if default is not None:
            is_optional = literal(default) is None or isinstance(literal(default), bool | str)
            if isinstance(literal(default), bool):
                specs = [constant(not literal(default), sure=True)]
            is_large = isinstance(literal(default), int) and literal(default) > 64 and is_constructor
            specs = [
                {**spec, "branches": spec.get("branches") or (is_optional and not index)}
                for index, spec in enumerate(specs)
            ]
            if literal(default) == 0 and not is_optional and any(isinstance(parent(u), _TESTS) for u in uses):
                specs = [*specs, {"kind": "float", "branches": True}]  # zero switches something off
            specs.insert(len(specs) if is_large else 0, {"kind": "default"})
        self.slots[slot] = specs

    def _passed(self, function: Function, parameter: ast.arg) -> list[Spec]:
        """The constants that the project's calls pass."""
        found = []
        for call in self.inference.callers(function).calls[:4]:
            given = (bind(function, call) or {}).get(parameter)
            try:
                found += [constant(ast.literal_eval(given))] if given is not None else []
            except (ValueError, TypeError):
                continue
        return [spec for index, spec in enumerate(found) if spec not in found[:index]]

    def _specs(self, slot: str, value: Value, uses: Sequence[ast.AST], depth: int) -> list[Spec]:
        known = self._by_value(slot, value, uses, depth)
        if known and not value.may_be(Kind.UNKNOWN | Kind.BATCH | Kind.OBJECT) and value.certainty > Certainty.ASSUMED:
            return [{**spec, "sure": True} for spec in known]
        guessed = self._by_use(slot, uses, depth)
        if value.may_be(Kind.BATCH):
            self.slots[f"{slot}[]"] = known[:1]
            return [spec for spec in guessed if spec["kind"] in ("dict", "list")] + known
        is_constant = not value.grad and value.kinds is Kind.UNKNOWN
        return [*known, *guessed] or ([_tensor(value)] if is_constant or value.dtype or value.rank is not None else [])

    def _by_value(self, slot: str, value: Value, uses: Sequence[ast.AST], depth: int) -> list[Spec]:
        specs: list[Spec] = []
        if value.may_be(Kind.TENSOR | Kind.BATCH):
            specs.append(_tensor(value))
            if any(last_name(parent(use) or use) == "grad" for use in uses):
                specs[0]["parameter"] = True
        if value.may_be(Kind.ARRAY):
            specs.append({**_tensor(value), "kind": "array", "also": bool(specs)})
        if value.may_be(Kind.SIZE):
            specs.append({"kind": "size", "shape": [SIDE, SIDE]})
        if value.may_be(Kind.NUMBER):
            by_dtype: dict[str | None, list[Spec]] = {
                "bool": [constant(False)],
                "floating": [{"kind": "float"}],
                "integer": [constant(SIDE)],
            }
            specs += by_dtype.get(value.dtype, [constant(SIDE), {"kind": "float"}])
        if value.may_be(Kind.SEQUENCE):
            specs.append(self._sequence(slot, value, uses, depth))
        if value.may_be(Kind.MODULE | Kind.OBJECT):
            specs += self._objects(slot, value, uses, depth)
        if value.may_be(Kind.STRING):
            specs += _compared_texts(uses) or [constant("text")]
        simple: dict[Kind, Spec] = {
            Kind.MAPPING: {"kind": "dict"},
            Kind.DEVICE: {"kind": "device"},
            Kind.NONE: constant(None, branches=True),
        }
        return specs + [
            spec for kind, spec in simple.items() if value.may_be(kind) and (specs or kind is not Kind.NONE)
        ]

    def _sequence(self, slot: str, value: Value, uses: Sequence[ast.AST], depth: int) -> Spec:
        if depth < _MAX_DEPTH and value.element is not None:
            self.slots[f"{slot}[]"] = self._specs(f"{slot}[]", value.element, _item_uses(uses), depth + 1)
            for index, item in enumerate(value.items or ()):
                self.slots[f"{slot}[{index}]"] = self._specs(f"{slot}[{index}]", item, [], depth + 1)
        return {
            "kind": "list",
            "length": len(value.items or ()) or _unpacked_length(uses) or 2,
            "tuple": bool(value.items) and not value.is_list,
        }

    def _objects(self, slot: str, value: Value, uses: Sequence[ast.AST], depth: int) -> list[Spec]:
        source, specs = value.source, []
        if isinstance(source, ast.ClassDef) and depth < _MAX_DEPTH - 1 and scope_of(source).outer is None:
            specs.append(self._instance(slot, source, depth + 1))
        read = {above.attr for use in uses if isinstance(above := parent(use), ast.Attribute)}
        if not value.may_be(Kind.MODULE) and not read and any(map(_is_called, uses)):
            return specs  # what is called needs a layer, which its use will suggest
        if not value.may_be(Kind.MODULE) or (read and not read & _MODULE_ATTRIBUTES):
            return [*specs, {"kind": "object"}, {"kind": "stub"}]
        name = last_name(source.func) or "" if isinstance(source, ast.Call) else ""
        layers = sorted(_LAYERS, key=lambda layer: layer != ("MSELoss" if name.endswith("Loss") else name))
        return specs + [{"kind": "module", "name": layer, "branches": not specs and not name} for layer in layers]

    def _instance(self, slot: str, owner: ast.ClassDef, depth: int) -> Spec:
        chain = [owner]
        while outer := class_of(chain[0]):
            chain.insert(0, outer)
        if constructor := self.inference.classes.method(owner, "__init__"):
            self.add_function(constructor, f"{slot}:", depth)
        module = self.request(module_of(owner).path, chain[0].name)
        return {"kind": "instance", "module": module, "name": ".".join(each.name for each in chain)}

    def _by_use(self, slot: str, uses: Sequence[ast.AST], depth: int) -> list[Spec]:
        specs = _compared_texts(uses)
        for use in uses:
            for spec in self._for_one_use(slot, use, uses, depth):
                specs += [spec] if spec not in specs else []
        return sorted(specs, key=lambda spec: isinstance(spec.get("value"), bool))

    def _for_one_use(self, slot: str, use: ast.AST, uses: Sequence[ast.AST], depth: int) -> list[Spec]:
        above, tensor = parent(use), _tensor(Value(Kind.TENSOR, grad=True))
        layers = [{"kind": "module", "name": layer} for layer in _LAYERS]
        if isinstance(above, ast.Call) and above.func is use:
            return [
                *sorted(layers[:6], key=lambda spec: (spec["name"] == "MSELoss") != (len(above.args) == 2)),
                {"kind": "stub"},
            ]
        if isinstance(above, ast.Attribute):
            if above.attr in _MODULE_ATTRIBUTES - words.CONVERTING:
                return [{**spec, "branches": True} for spec in layers]
            if above.attr in words.TENSOR_METHODS | words.METADATA | {"data", "grad"} or words.is_in_place(above.attr):
                return [{**tensor, "parameter": True} if above.attr == "grad" else tensor]
            if above.attr in ("append", "extend", "index"):
                return [{"kind": "list"}]
            return [{"kind": "stub"}, {"kind": "object"}] if method_call(use) else [{"kind": "object"}]
        if isinstance(above, ast.Subscript) and above.value is use:
            return [{"kind": "dict"}] if isinstance(literal(above.slice), str) else []
        if isinstance(above, ast.Subscript | ast.Slice):
            return [constant(1)]
        is_tested = isinstance(above, ast.If | ast.IfExp | ast.While) and above.test is use
        if is_tested or isinstance(above, ast.BoolOp) or isinstance(getattr(above, "op", None), ast.Not):
            return [constant(False)]
        taker = call_taking(use)
        if taker and (taker[1] == "device" or (last_name(taker[0].func) == "to" and taker[1] == 0)):
            return [{"kind": "device"}]
        if taker and len(taker[0].args) == 1 and tensor_type(self.inference.classes, taker[0].func):
            data = [constant([SIDE, 3, 2, 1]), {**tensor, "kind": "array"}]
            return [constant(SIDE), *data] if (method_call(taker[0]) or ("",))[0] in words.FILLS else data
        if taker and taker[1] == 1 and self.inference.names.resolve(taker[0].args[0]) == "torch.nn":
            return [constant(layer) for layer in ("LSTM", "ReLU", "BatchNorm2d")]  # `getattr(nn, kind)`
        if taker and taker[1] in ("requires_grad", "bias", "inplace"):
            return [constant(False)]
        if _unpacked_length([use]) or _item_uses([use]) or isinstance(above, ast.Starred):
            if depth < _MAX_DEPTH:
                items = _item_uses(uses)
                self.slots[f"{slot}[]"] = (
                    [constant(SIDE)] if isinstance(above, ast.Starred) else self._by_use(f"{slot}[]", items, depth + 1)
                )
            return [{"kind": "list", "length": _unpacked_length(uses) or 2}]
        return []


def _tensor(value: Value) -> Spec:
    """What inference knows is kept fixed, so that no difference is found on an input that cannot occur."""
    dtypes = {None: "float32", "floating": "float32", "integer": "int64", "bfloat16": "float32"}
    return {
        "kind": "tensor",
        "shape": [SIDE] * (2 if value.rank is None else value.rank),
        "dtype": dtypes.get(value.dtype, value.dtype),
        "any_dtype": value.dtype is None,
        "any_float": value.dtype in (None, "floating"),
        "fixed_rank": value.rank is not None,
        "may_need_grad": value.grad,
        "host": value.host,
    }


def _is_called(use: ast.AST) -> bool:
    return getattr(parent(use), "func", None) is use


def _called_once_stored(uses: Sequence[ast.AST]) -> list[ast.Attribute]:
    """The `self.layer` of `self.layer(x)`, after `self.layer = layer`."""
    stores = (target for use in uses for target in assigned_targets(use) if isinstance(target, ast.Attribute))
    owned = ((self_class(store.value), store.attr) for store in stores)
    return [each for owner, name in owned if owner for each in attributes_within(owner, name) if _is_called(each)]


def _compared_texts(uses: Sequence[ast.AST]) -> list[Spec]:
    comparisons = (above for use in uses if isinstance(above := parent(use), ast.Compare))
    texts = (node.value for each in comparisons for node in find(each, ast.Constant) if isinstance(node.value, str))
    return [constant(text, branches=True) for text in dict.fromkeys(texts)]


def _unpacked_length(uses: Sequence[ast.AST]) -> int:
    targets = (target for use in uses for target in assigned_targets(use))
    return next((len(target.elts) for target in targets if isinstance(target, ast.Tuple | ast.List)), 0)


def _item_uses(uses: Sequence[ast.AST]) -> list[ast.AST]:
    loops = (above for use in uses if isinstance(above := parent(use), ast.For | ast.comprehension))
    return [load for loop in loops if isinstance(loop.target, ast.Name) for load in loads_of(loop.target)]
