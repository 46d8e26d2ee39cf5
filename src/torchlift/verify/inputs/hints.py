"""Suggests inputs for a function's parameters or a fragment's variables, from inference and from how they are used."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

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
    Module,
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
from torchlift.verify.worker.protocol.inputs import (
    EARLIER,
    SIDE,
    TEXT,
    Constant,
    DeviceSpec,
    DictSpec,
    DtypeSpec,
    FloatSpec,
    GeneratorSpec,
    Hint,
    Hints,
    InstanceSpec,
    LayerSpec,
    ListSpec,
    ObjectSpec,
    Omitted,
    SizeSpec,
    Spec,
    StubSpec,
    TensorSpec,
    Values,
)

T = TypeVar("T")
#: Gives the import name of a file, and has one of its globals loaded.
Requester = Callable[[Path, str], str]

_LAYERS = """Linear Conv2d BatchNorm2d Sequential Scorer MSELoss Block Embedding LSTM GRU ConvTranspose2d Conv1d
BatchNorm1d""".split()
_MODULE_ATTRIBUTES = frozenset(
    "weight bias __class__ apply eval train state_dict zero_grad parameters named_parameters modules children".split()
)
#: Tensors have these too.
_MOVES = frozenset({"cuda", "to"})
_TESTS = (ast.Compare, ast.If, ast.IfExp)
_TAKE_ITEMS = (ast.Subscript, ast.For, ast.comprehension, ast.Assign)
_NUMBERS: dict[str | None, list[Spec]] = {
    "bool": [Constant(False)],
    "floating": [FloatSpec()],
    "integer": [Constant(SIDE)],
}
_DTYPES = {"floating": "float32", "integer": "int64", "bfloat16": "float32"}
_OPTIONS: dict[str, Spec] = {"generator": GeneratorSpec(), "dtype": DtypeSpec()}
#: What an argument that is None by default may be, where its uses do not say.
_OPTIONAL = (TensorSpec(), TensorSpec((SIDE,), values=Values.POSITIVE), FloatSpec())
_MAX_DEPTH = 3
#: A constructor's default above this is tried last, since it makes a large network.
_LARGEST_DEFAULT = 64


class HintFinder:
    def __init__(self, inference: Inference, request: Requester) -> None:
        self.inference = inference
        self.request = request
        self.hints: Hints = {}

    def add_function(self, function: Function, prefix: str = "", depth: int = 0) -> None:
        receiver, owner = receiver_of(function), parent(function)
        if receiver and isinstance(owner, ast.ClassDef) and function.name != "__init__" and not prefix:
            self.hints["self"] = [Hint(self._instance("self", owner, depth), is_sure=True)]
        for parameter in parameters(function.args):
            if parameter is function.args.vararg:
                if any(isinstance(parent(use), _TAKE_ITEMS) for use in loads_of(parameter)):
                    self.hints[prefix + parameter.arg] = [Hint(ListSpec())]
            elif parameter is not receiver and parameter is not function.args.kwarg:
                self._add_parameter(function, parameter, prefix + parameter.arg, depth)
        self.add_attributes(class_of(function) or function)

    def add_earlier_call(self, method: Function) -> None:
        self.hints[EARLIER + method.name] = [Hint(Constant(each), is_sure=True) for each in (False, True)]
        self.add_function(method, f"{EARLIER}{method.name}:")

    def add_variable(self, slot: str, uses: Sequence[ast.AST], depth: int = 0) -> None:
        self.hints[slot] = self._suggest(slot, self.inference.value(uses[0]), uses, depth)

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
            if slot not in self.hints:
                self.add_variable(slot, uses, _MAX_DEPTH)
                option = self._option(module_of(root), slot[1:])
                default = literal(keyword(option, "default")) if option else None
                if isinstance(default, str | float):
                    self.hints[slot].insert(0, Hint(Constant(default)))

    def _option(self, module: Module, name: str) -> ast.Call | None:
        """The file's own, or else that of a script which imports it and hands its options on."""
        project = self.inference.project
        users = project.sources.mentioning("add_argument", project.sources.dependents(module.path))
        options = (find_option(each, name) for each in (module, *map(project.module, users)) if each)
        return next(filter(None, options), None)

    def _add_parameter(self, function: Function, parameter: ast.arg, slot: str, depth: int) -> None:
        value, is_constructor = self.inference.binding(parameter), function.name == "__init__"
        uses: Sequence[ast.AST] = loads_of(parameter)
        if is_constructor:
            uses = [*uses, *_called_once_stored(uses)]
        hints = self._suggest(slot, value, uses, depth)
        if is_constructor and not any(hint.is_sure for hint in hints) and not value.may_be(~Kind.UNKNOWN):
            hints = [*hints, Hint(Constant(SIDE))] if self._by_use(slot, uses, depth) else [Hint(Constant(SIDE))]
        constants = self._passed(function, parameter)
        passed = [Hint(Constant(each), branches=not isinstance(each, int | float)) for each in constants]
        is_passed_first = constants and not isinstance(constants[0], int | None)
        hints = [*passed, *hints] if is_passed_first else [*hints, *passed]
        default = default_of(parameter)
        hints = [*_for_options(uses), *hints]
        if not hints and uses and isinstance(default, ast.Constant) and default.value is None:
            hints = [Hint(each, branches=True) for each in _OPTIONAL]
        self.hints[slot] = hints if default is None else _with_default(hints, literal(default), uses, is_constructor)

    def _passed(self, function: Function, parameter: ast.arg) -> list[object]:
        """The constants that the project's calls pass."""
        found = []
        for call in self.inference.callers(function).calls[:4]:
            given = (bind(function, call) or {}).get(parameter)
            if given is not None:
                with contextlib.suppress(ValueError, TypeError):
                    found.append(ast.literal_eval(given))
        return _distinct(found)

    def _suggest(self, slot: str, value: Value, uses: Sequence[ast.AST], depth: int) -> list[Hint]:
        known = self._by_value(slot, value, uses, depth)
        is_open = value.may_be(Kind.UNKNOWN | Kind.BATCH | Kind.OBJECT) or _is_contradicted(known, uses)
        if known and not is_open and value.certainty > Certainty.ASSUMED:
            return [replace(hint, is_sure=True) for hint in known]
        guessed = self._by_use(slot, uses, depth)
        if value.may_be(Kind.BATCH):
            self.hints[f"{slot}[]"] = known[:1]
            return [hint for hint in guessed if isinstance(hint.spec, DictSpec | ListSpec)] + known
        if known or guessed:
            return [*known, *guessed]
        is_constant = not value.grad and value.kinds is Kind.UNKNOWN
        return [Hint(_tensor(value))] if is_constant or value.dtype or value.rank is not None else []

    def _by_value(self, slot: str, value: Value, uses: Sequence[ast.AST], depth: int) -> list[Hint]:
        hints = _numeric(value, uses)
        if value.may_be(Kind.SEQUENCE):
            listed = self._sequence(slot, value, uses, depth)
            hints.append(Hint(listed))
            if listed.length == 1 and any(map(_is_length_tested, uses)):
                hints.append(Hint(replace(listed, length=2), branches=True))
        if value.may_be(Kind.MODULE | Kind.OBJECT):
            hints += self._objects(slot, value, uses, depth)
        if value.may_be(Kind.STRING):
            hints += _compared_texts(uses) or [Hint(Constant(TEXT))]
        is_optional = bool(hints) and value.may_be(Kind.NONE)
        if value.may_be(Kind.MAPPING):
            hints.append(Hint(DictSpec()))
        if value.may_be(Kind.DEVICE):
            hints.append(Hint(DeviceSpec()))
        if is_optional:
            hints.append(Hint(Constant(None), branches=True))
        return hints

    def _sequence(self, slot: str, value: Value, uses: Sequence[ast.AST], depth: int) -> ListSpec:
        if depth < _MAX_DEPTH and value.element is not None:
            self.hints[f"{slot}[]"] = self._suggest(f"{slot}[]", value.element, _item_uses(uses), depth + 1)
            for index, item in enumerate(value.items or ()):
                self.hints[f"{slot}[{index}]"] = self._suggest(f"{slot}[{index}]", item, [], depth + 1)
        length = len(value.items or ()) or _unpacked_length(uses) or 2
        return ListSpec(length, is_tuple=bool(value.items) and not value.is_list)

    def _objects(self, slot: str, value: Value, uses: Sequence[ast.AST], depth: int) -> list[Hint]:
        source, hints = value.source, []
        if isinstance(source, ast.ClassDef) and depth < _MAX_DEPTH - 1 and scope_of(source).outer is None:
            hints.append(Hint(self._instance(slot, source, depth + 1)))
        read = {above.attr for use in uses if isinstance(above := parent(use), ast.Attribute)}
        if not value.may_be(Kind.MODULE) and not read and any(map(_is_called, uses)):
            return hints  # what is called needs a layer, which its use will suggest
        if not value.may_be(Kind.MODULE) or (read and not read & (_MODULE_ATTRIBUTES | _MOVES)):
            return [*hints, Hint(ObjectSpec()), Hint(StubSpec())]
        name = last_name(source.func) or "" if isinstance(source, ast.Call) else ""
        layers = sorted(_LAYERS, key=lambda layer: layer != ("MSELoss" if name.endswith("Loss") else name))
        return hints + [Hint(LayerSpec(layer), branches=not hints and not name) for layer in layers]

    def _instance(self, slot: str, owner: ast.ClassDef, depth: int) -> InstanceSpec:
        chain = [owner]
        while outer := class_of(chain[0]):
            chain.insert(0, outer)
        if constructor := self.inference.classes.method(owner, "__init__"):
            self.add_function(constructor, f"{slot}:", depth)
        module = self.request(module_of(owner).path, chain[0].name)
        return InstanceSpec(module, ".".join(each.name for each in chain))

    def _by_use(self, slot: str, uses: Sequence[ast.AST], depth: int) -> list[Hint]:
        """Flags come last, since anything can be tested for truth."""
        hints = _compared_texts(uses)
        for use in uses:
            direct = _for_direct_use(use)
            hints += (
                direct if direct is not None else self._for_argument(use) or self._for_items(slot, use, uses, depth)
            )
        return sorted(
            _distinct(hints), key=lambda hint: isinstance(hint.spec, Constant) and isinstance(hint.spec.value, bool)
        )

    def _for_argument(self, use: ast.AST) -> list[Hint]:
        taker = call_taking(use)
        if taker is None:
            return []
        call, position = taker
        if position == "device" or (last_name(call.func) == "to" and position == 0):
            return _hints(DeviceSpec())
        if len(call.args) == 1 and tensor_type(self.inference.classes, call.func):
            data = _hints(Constant([SIDE, 3, 2, 1]), replace(_any_tensor(), is_array=True))
            method = method_call(call)
            return [Hint(Constant(SIDE)), *data] if method and method[0] in words.FILLS else data
        if position == 1 and self.inference.names.resolve(call.args[0]) == "torch.nn":
            return _hints(Constant("LSTM"), Constant("ReLU"), Constant("BatchNorm2d"))  # `getattr(nn, kind)`
        return _hints(Constant(False)) if position in ("requires_grad", "bias", "inplace") else []

    def _for_items(self, slot: str, use: ast.AST, uses: Sequence[ast.AST], depth: int) -> list[Hint]:
        is_starred = isinstance(parent(use), ast.Starred)
        if not (is_starred or _unpacked_length([use]) or _item_uses([use])):
            return []
        if depth < _MAX_DEPTH:
            item = f"{slot}[]"
            self.hints[item] = _hints(Constant(SIDE)) if is_starred else self._by_use(item, _item_uses(uses), depth + 1)
        return _hints(ListSpec(_unpacked_length(uses) or 2))


def _is_contradicted(known: list[Hint], uses: Sequence[ast.AST]) -> bool:
    """The callers seem to pass a dict, and the code asks it for its size or shape, which no dict has."""
    is_measured = any(getattr(parent(use), "attr", "") in ("size", "shape", "dim") for use in uses)
    return is_measured and all(isinstance(hint.spec, DictSpec) for hint in known)


def _is_length_tested(use: ast.AST) -> bool:
    call = parent(use)
    return isinstance(call, ast.Call) and last_name(call.func) == "len" and isinstance(parent(call), ast.Compare)


def _for_options(uses: Sequence[ast.AST]) -> list[Hint]:
    """For what is handed on as one of torch's keywords."""
    keywords = {above.arg for use in uses if isinstance(above := parent(use), ast.keyword)}
    return [Hint(spec) for name, spec in _OPTIONS.items() if name in keywords]


def _hints(*specs: Spec) -> list[Hint]:
    return [Hint(spec) for spec in specs]


def _distinct(items: list[T]) -> list[T]:
    """They may hold lists, so they cannot go into a set."""
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _with_default(hints: list[Hint], default: object, uses: Sequence[ast.AST], is_constructor: bool) -> list[Hint]:
    is_switch = default is None or isinstance(default, bool | str)
    if isinstance(default, bool):
        hints = [Hint(Constant(not default), is_sure=True)]
    if is_switch and hints:
        hints = [replace(hints[0], branches=True), *hints[1:]]
    elif default == 0 and any(isinstance(parent(use), _TESTS) for use in uses):
        hints = [*hints, Hint(FloatSpec(), branches=True)]  # zero switches something off
    is_large = is_constructor and isinstance(default, int) and default > _LARGEST_DEFAULT
    return [*hints, Hint(Omitted())] if is_large else [Hint(Omitted()), *hints]


def _numeric(value: Value, uses: Sequence[ast.AST]) -> list[Hint]:
    hints = []
    if value.may_be(Kind.TENSOR | Kind.BATCH):
        reads_grad = any(last_name(parent(use) or use) == "grad" for use in uses)
        hints.append(Hint(replace(_tensor(value), is_parameter=reads_grad)))
    if value.may_be(Kind.ARRAY):
        hints.append(Hint(replace(_tensor(value), is_array=True), is_second_kind=bool(hints)))
    if value.may_be(Kind.SIZE):
        hints.append(Hint(SizeSpec()))
    if value.may_be(Kind.NUMBER):
        hints += _hints(*_NUMBERS.get(value.dtype, [Constant(SIDE), FloatSpec()]))
    return hints


def _for_direct_use(use: ast.AST) -> list[Hint] | None:
    """For a value that is called, indexed, tested or asked for an attribute. None for any other use."""
    match parent(use):
        case ast.Call(func, arguments) if func is use:
            layers = sorted(_LAYERS[:6], key=lambda layer: (layer == "MSELoss") != (len(arguments) == 2))
            return _hints(*map(LayerSpec, layers), StubSpec())
        case ast.Attribute(attr=name):
            return _for_attribute(name, is_called=method_call(use) is not None)
        case ast.Subscript(value, index) if value is use:
            return _hints(DictSpec()) if isinstance(literal(index), str) else []
        case ast.Subscript() | ast.Slice():
            return _hints(Constant(1))
        case ast.If(test) | ast.IfExp(test) | ast.While(test) if test is use:
            return _hints(Constant(False))
        case ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return _hints(Constant(False))
    return None


def _for_attribute(name: str, *, is_called: bool) -> list[Hint]:
    if name in _MODULE_ATTRIBUTES:
        return [Hint(LayerSpec(layer), branches=True) for layer in _LAYERS]
    if name in words.TENSOR_METHODS | words.METADATA | {"data", "grad"} or words.is_in_place(name):
        return _hints(replace(_any_tensor(), is_parameter=name == "grad"))
    if name in ("append", "extend", "index"):
        return _hints(ListSpec())
    return _hints(StubSpec(), ObjectSpec()) if is_called else _hints(ObjectSpec())


def _any_tensor() -> TensorSpec:
    return _tensor(Value(Kind.TENSOR, grad=True))


def _tensor(value: Value) -> TensorSpec:
    """What inference knows is kept fixed, so that no difference is found on an input that cannot occur."""
    dtype = value.dtype or "floating"
    return TensorSpec(
        shape=(SIDE,) * (2 if value.rank is None else value.rank),
        has_fixed_rank=value.rank is not None,
        dtype=_DTYPES.get(dtype, dtype),
        has_fixed_dtype=value.dtype is not None,
        may_be_integer=value.dtype is None,
        may_be_double=dtype == "floating",
        may_need_grad=value.grad,
        stays_on_cpu=value.host,
    )


def _is_called(use: ast.AST) -> bool:
    return getattr(parent(use), "func", None) is use


def _called_once_stored(uses: Sequence[ast.AST]) -> list[ast.Attribute]:
    """The `self.layer` of `self.layer(x)`, after `self.layer = layer`."""
    stores = (target for use in uses for target in assigned_targets(use) if isinstance(target, ast.Attribute))
    owned = ((self_class(store.value), store.attr) for store in stores)
    return [each for owner, name in owned if owner for each in attributes_within(owner, name) if _is_called(each)]


def _compared_texts(uses: Sequence[ast.AST]) -> list[Hint]:
    comparisons = (above for use in uses if isinstance(above := parent(use), ast.Compare))
    texts = (node.value for each in comparisons for node in find(each, ast.Constant) if isinstance(node.value, str))
    return [Hint(Constant(text), branches=True) for text in dict.fromkeys(texts)]


def _unpacked_length(uses: Sequence[ast.AST]) -> int:
    targets = (target for use in uses for target in assigned_targets(use))
    return next((len(target.elts) for target in targets if isinstance(target, ast.Tuple | ast.List)), 0)


def _item_uses(uses: Sequence[ast.AST]) -> list[ast.AST]:
    loops = (above for use in uses if isinstance(above := parent(use), ast.For | ast.comprehension))
    return [load for loop in loops if isinstance(loop.target, ast.Name) for load in loads_of(loop.target)]
