"""Builds a call's inputs from a recipe: the same values in every process and version of torch."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import re
import zlib
from dataclasses import replace
from operator import attrgetter
from typing import Any, Callable, Dict

import numpy as np
import torch
from torch import nn

from ..protocol import inputs as specs
from ..protocol.failures import Cause, Failure
from ..protocol.inputs import EARLIER, SIDE, Layout, Recipe, Spec, Style, TensorSpec
from ..protocol.jobs import Device, Program
from ..protocol.snapshots import Part, Where
from ..sandbox import accelerator
from ..sandbox.devices import tag, unwatched
from ..sandbox.fills import tile
from ..sandbox.stubs import Stub
from . import numbers
from .guesses import candidates
from .iterables import OneShot, Reshuffling
from .replay import Unpacker

_POOL_SIZE = 65521
_generator = np.random.RandomState()  # seeding one is many times quicker than making one
_MODULES: dict[str, Callable[[], Any]] = {
    "Linear": lambda: nn.Linear(SIDE, SIDE),
    "Conv2d": lambda: nn.Conv2d(SIDE, SIDE, 3, padding=1),
    "Conv1d": lambda: nn.Conv1d(SIDE, SIDE, 3, padding=1),
    "ConvTranspose2d": lambda: nn.ConvTranspose2d(SIDE, SIDE, 3, padding=1),
    "BatchNorm2d": lambda: nn.BatchNorm2d(SIDE),
    "BatchNorm1d": lambda: nn.BatchNorm1d(SIDE),
    "Embedding": lambda: nn.Embedding(SIDE, SIDE),
    "LSTM": lambda: nn.LSTM(SIDE, SIDE),
    "GRU": lambda: nn.GRU(SIDE, SIDE),
    "MSELoss": nn.MSELoss,
    "Scorer": lambda: nn.Sequential(nn.Linear(SIDE, 1), nn.Sigmoid()),
    "Block": lambda: _block(),
    "Sequential": lambda: nn.Sequential(*(_MODULES[n]() for n in "Conv2d BatchNorm2d ConvTranspose2d Linear".split())),
}
OMITTED = object()
#: Which values each of many calls gets. Some come again, as they do on a plateau.
_TURNS = (0, 1, 2, 1, 0, 0, 3, 4, 5, 0, 0, 0)
_MOVING_LENGTHS = (SIDE, 6, 2, 5, 1, 3)


class Settings:
    """An object whose attributes are made when first asked for."""

    def __init__(self, builder: Builder, slot: str) -> None:
        self.__dict__["_source"] = builder, slot
        for known in [each for each in builder.recipe if re.fullmatch(re.escape(slot) + r"\.\w+", each)]:
            getattr(self, known.rpartition(".")[2])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_source":
            raise AttributeError(name)
        if name == "saved_variables":  # two names for one thing on a real `ctx`
            return self.saved_tensors
        builder, slot = self._source
        return self.__dict__.setdefault(name, builder.make(f"{slot}.{name}"))


class Entries(Dict[Any, Any]):
    """A dict whose entries are made when first asked for."""

    source: tuple[Builder, str]

    def __missing__(self, key: Any) -> Any:
        builder, slot = self.source
        return self.setdefault(key, builder.make(f"{slot}.{key}"))


class Builder:
    def __init__(self, program: Program, device: Device, recipe: Recipe, style: Style) -> None:
        self.program = program
        self.device = device
        #: Grows as unknown slots are met.
        self.recipe = dict(recipe)
        self.style = style
        #: The tensors whose gradients are compared.
        self.leaves: dict[Where, Any] = {}
        #: Counts the calls made with one object; the second gets other values.
        self.call = 0
        self._shared: dict[str, Any] = {}
        #: The arguments that each object of the project's classes was made with, by its `id`.
        self.constructed: dict[int, tuple[list[Any], dict[str, Any]]] = {}
        self._first_varied = ""
        self._weights: list[Any] = []

    def make(self, slot: str) -> Any:
        if slot not in self.recipe:
            self.recipe[slot] = candidates(self.program.hints, slot)[0].spec
        spec = self._moved(self.recipe[slot])
        return _MAKERS[type(spec)](self, slot, spec)

    @property
    def _turn(self) -> int:
        return _TURNS[self.call % len(_TURNS)] if self.style.later_calls else self.call

    def _moved(self, spec: Spec) -> Spec:
        dimension, length = self.style.moving_dimension, _MOVING_LENGTHS[self._turn]
        if dimension is None:
            return spec
        if isinstance(spec, TensorSpec) and spec.shape[dimension : dimension + 1] == (SIDE,):
            return replace(spec, shape=(*spec.shape[:dimension], length, *spec.shape[dimension + 1 :]))
        return specs.Constant(length) if spec == specs.Constant(SIDE) else spec

    def arguments(self, function: Any, prefix: str = "") -> tuple[list[Any], dict[str, Any]]:
        """By position as far as possible, since the other version may name its parameters differently."""
        positional: list[Any] = []
        named: dict[str, Any] = {}
        is_in_order = True
        for parameter in inspect.signature(function).parameters.values():
            slot = prefix + parameter.name if prefix else self.program.renamed.get(parameter.name, parameter.name)
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                if parameter.kind is parameter.VAR_KEYWORD:
                    named.update(self.make(slot) if slot in self.recipe else {})
                elif is_in_order and (slot in self.program.hints or slot in self.recipe):
                    positional += self.make(slot)
                continue
            if parameter.default is not parameter.empty and slot not in self.program.hints:
                self.recipe.setdefault(slot, specs.Omitted())
            value = self.make(slot)
            is_in_order &= value is not OMITTED and parameter.kind is not parameter.KEYWORD_ONLY
            if is_in_order:
                positional.append(value)
            elif value is not OMITTED:
                named[parameter.name] = value
        return positional, named

    def call_earlier(self, owner: Any) -> None:
        for name in self.program.earlier_calls:
            for turn in (1, 2, 3) if self.make(EARLIER + name) else ():
                self.call, method = turn, getattr(owner, name)
                positional, named = self.arguments(method, f"{EARLIER}{name}:")
                method(*positional, **named)
        self.call = 0

    def train_a_little(self) -> None:
        """Moves the weights, as an optimiser would between two calls."""
        with unwatched():
            for weight in self._weights:
                weight.data.add_(0.03125)

    def _random(self, slot: str) -> Any:
        _generator.seed(zlib.crc32(f"{slot}/{self.style.seed}/{self._turn}".encode()))
        return _generator

    def _dtype(self, slot: str, spec: TensorSpec) -> str:
        wanted = self.style.dtype
        if wanted is None or spec.dtype != "float32":
            return spec.dtype
        is_allowed = spec.may_be_double if "float" in wanted else spec.may_be_integer
        if not is_allowed or (spec.is_array and wanted not in ("float64", "int64", "uint8")):
            return spec.dtype
        self._first_varied = self._first_varied or slot
        return spec.dtype if self.style.is_mixed and slot != self._first_varied else wanted

    def _values(self, slot: str, spec: TensorSpec) -> Any:
        """As a contiguous tensor on the CPU."""
        seed_name = "" if self.style.values is specs.Values.ALIKE else slot
        shape, dtype, random = spec.shape, self._dtype(slot, spec), self._random(seed_name)
        usual = self.style.values if self.style.only in (None, slot) else specs.Values.NORMAL
        values, level = spec.values or usual, self.style.level
        if spec.dtype in ("bool", "uint8"):
            array = numbers.mask(random, shape, values)
        elif "int" in spec.dtype:
            array = numbers.indices(random, shape, values, level)
        elif "int" in dtype:
            array = numbers.integers(random, shape, values, dtype)
        else:
            array = numbers.floats(random, shape, values, level)
        if dtype == "bool" and not spec.is_array and torch.__version__.startswith(("0.", "1.0", "1.1.")):
            dtype = "uint8"
        if dtype == "bfloat16":
            tensor = torch.from_numpy(np.array(array, dtype="float32")).bfloat16()
        else:
            tensor = torch.from_numpy(np.array(array).astype(dtype))
        return self._widened(slot, tensor) if self.style.widened and tensor.is_floating_point() else tensor

    def _widened(self, slot: str, tensor: Any) -> Any:
        if self.style.widened == 1:
            return tensor.double()
        errors = np.array(self._random(f"{slot}/{self.style.widened}").uniform(-1, 1, tuple(tensor.shape)))
        return tensor.double() * (1 + torch.from_numpy(errors) * torch.finfo(tensor.dtype).eps)

    def _tensor(self, slot: str, spec: TensorSpec) -> Any:
        with unwatched():
            tensor = self._values(slot, spec)
            if spec.is_array:
                return tensor.numpy().copy()
            tensor = _laid_out(tensor, self.style.layout)
        if not spec.stays_on_cpu:
            tensor = self.place(tensor)
        if not tensor.is_floating_point():
            return tensor
        if ":" in slot and slot.endswith("]"):  # one of the parameters that an optimiser is built with
            self._weights.append(tensor)
        if spec.is_parameter:
            tensor = nn.Parameter(tensor)
            tensor.grad = torch.zeros_like(tensor).copy_(self._values(slot + ".grad", spec))
            return tensor
        if spec.may_need_grad and (self.style.has_grad or spec.is_leaf):
            self.leaves[Where(Part.GRADIENT, self._primed(slot))] = tensor.requires_grad_()
            # A leaf could not be written to.
            return tensor if spec.is_leaf else _laid_out(tensor.clone(), self.style.layout)
        return tensor

    def _primed(self, name: str) -> str:
        """`x'` is the `x` of the second call."""
        return name + "'" * self.call

    def place(self, tensor: Any) -> Any:
        if self.device.is_accelerator:
            return tensor.to(accelerator.type_of(self.device))
        return tag(tensor) if self.device is Device.SIMULATED else tensor

    def _float(self, slot: str, _: Spec) -> float:
        """Rising from one parameter to the next, so that a low and a high bound make a range."""
        position = [each for each, spec in self.recipe.items() if isinstance(spec, specs.FloatSpec)].index(slot)
        return (position + 1 + self._turn / 2) / (position + 4)

    def _list(self, slot: str, spec: specs.ListSpec) -> Any:
        items = [self.make(f"{slot}[{index}]") for index in range(spec.length)]
        if spec.is_iterator:
            return OneShot(items)
        if spec.reshuffles:
            return Reshuffling(items)
        return tuple(items) if spec.is_tuple else items

    def _dict(self, slot: str, _: Spec) -> Entries:
        entries = Entries()
        entries.source = self, slot
        return entries

    def _recorded(self, slot: str, spec: specs.RecordedSpec) -> Any:
        """One call's arguments are read together, so that those which were one object still are."""
        key = f"{spec.path}/{self.call}"
        if key not in self._shared:
            with open(spec.path, "rb") as file:
                unpacker = Unpacker(file, self.program.recorded_modules, self.place, all_placed=not spec.has_placed)
                self._shared[key] = unpacker.load()
            for number, tensor in enumerate(unpacker.leaves, 1):
                self.leaves[Where(Part.RECORDED_GRADIENT, self._primed(str(number)))] = tensor
        value = self._shared[key][spec.parameter]
        return self._shared.setdefault(slot, value) if isinstance(value, nn.Module) else value

    def _layer(self, slot: str, spec: specs.LayerSpec) -> Any:
        if slot not in self._shared:
            layer = _MODULES[spec.name]()
            for name, buffer in layer.state_dict().items():
                if "running" in name:
                    _fill(buffer, slot + name).abs_()
            # By slot too, or a model and its average would start out the same.
            self._shared[slot] = self._prepared(slot, layer, slot)
        return self._shared[slot]

    def _instance(self, slot: str, spec: specs.InstanceSpec) -> Any:
        if slot not in self._shared:
            kind = attrgetter(spec.name)(importlib.import_module(spec.module))
            positional, named = self.arguments(constructor_of(kind), slot + ":")
            self._shared[slot] = self._prepared(slot, kind(*positional, **named))
            self.constructed[id(self._shared[slot])] = positional, named
        return self._shared[slot]

    def _prepared(self, slot: str, made: Any, salt: str = "") -> Any:
        """Weights that depend on their names alone: fresh ones may be zero, uninitialised, or differ by version."""
        modules = (
            [made] if isinstance(made, nn.Module) else [m for m in vars(made).values() if isinstance(m, nn.Module)]
        )
        for module in modules:
            for name, parameter in module.named_parameters():
                with contextlib.suppress(RuntimeError, ValueError):  # lazy and quantised parameters stay as they are
                    _fill(parameter, salt + name)
                    self._weights += [parameter] if parameter.requires_grad else []
                    self.leaves[Where(Part.GRADIENT, f"{slot}.{name}")] = parameter
            if self.style.dtype and "float" in self.style.dtype and not self.style.is_mixed:
                module.to(getattr(torch, self.style.dtype))
            if self.style.widened:
                module.double()
            if self.device.is_accelerator:
                module.to(accelerator.type_of(self.device))
            elif self.device is Device.SIMULATED:
                module.cuda()
            module.train(not self.style.is_eval)
            for name, parameter in module.named_parameters() if self.program.fills_gradients else ():
                if parameter.requires_grad:
                    parameter.grad = _fill(torch.zeros_like(parameter), name + ".grad")
        return made


#: Each takes the builder, the slot and the spec.
_MAKERS: dict[type, Callable[[Builder, str, Any], Any]] = {
    TensorSpec: Builder._tensor,
    specs.SizeSpec: lambda _, slot, spec: torch.Size(spec.shape),
    specs.Constant: lambda _, slot, spec: list(spec.value) if isinstance(spec.value, list) else spec.value,
    specs.FloatSpec: Builder._float,
    specs.Omitted: lambda *_: OMITTED,
    specs.DeviceSpec: lambda builder, *_: torch.device(accelerator.type_of(builder.device)),
    specs.GeneratorSpec: lambda builder, *_: torch.Generator().manual_seed(builder.style.seed + 1),
    specs.DtypeSpec: lambda *_: torch.float64,
    specs.StubSpec: lambda _, slot, spec: Stub(slot, Failure(Cause.UNKNOWN_OBJECT)),
    specs.ListSpec: Builder._list,
    specs.DictSpec: Builder._dict,
    specs.ObjectSpec: lambda builder, slot, _: Settings(builder, slot),
    specs.LayerSpec: Builder._layer,
    specs.InstanceSpec: Builder._instance,
    specs.RecordedSpec: Builder._recorded,
}


def _block() -> Any:
    """With running statistics, dropout, a frozen weight, and a result that the backward pass needs."""
    frozen = nn.Linear(SIDE, SIDE)
    frozen.weight.requires_grad = False
    return nn.Sequential(nn.Linear(SIDE, SIDE), nn.BatchNorm1d(SIDE), nn.Dropout(), frozen, nn.Tanh())


def _laid_out(tensor: Any, layout: Layout) -> Any:
    if layout is Layout.SLICED and tensor.dim():
        return torch.stack([tensor, tensor], -1)[..., 0]
    if layout is Layout.CHANNELS_LAST and tensor.dim() == 4:
        return tensor.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    if layout is Layout.TRANSPOSED and tensor.dim() > 1:
        return tensor.transpose(-1, -2).contiguous().transpose(-1, -2)
    return tensor


def constructor_of(kind: type) -> Any:
    """Something with the signature that calling the class has."""
    owner = next(each for each in kind.__mro__ if "__init__" in vars(each))
    return (lambda: None) if owner in (object, nn.Module) else vars(owner)["__init__"].__get__(kind)


_pool_twice = np.tile(np.random.RandomState(0).standard_normal(_POOL_SIZE).astype("float32"), 2)


def _fill(tensor: Any, name: str) -> Any:
    with unwatched():
        count, start = tensor.numel(), -zlib.crc32(name.encode()) % _POOL_SIZE
        if tensor.is_floating_point() and count:
            values = _pool_twice[start : start + min(count, _POOL_SIZE)]
            values = values * (tensor.shape[0] / count) ** 0.5 if tensor.dim() > 1 else 0.5 + values / 8
            tile(tensor.data, torch.from_numpy(values.astype("float32")))
    return tensor
