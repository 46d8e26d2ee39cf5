"""Builds a call's inputs from a recipe: the same values in every process and version of torch.

A recipe maps slots (`x`, `options.width`, `batch[0]`) to specs, which are plain dicts with a `kind`.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import re
import zlib
from typing import Any, Callable, Dict

import numpy as np
import torch
from torch import nn

from .devices import tag, unwatched
from .replay import Unpacker
from .stubs import Stub

Spec = Dict[str, Any]
Recipe = Dict[str, Spec]

SIDE = 4
TENSOR: Spec = {"kind": "tensor", "shape": [SIDE, SIDE], "dtype": "float32"}
INT: Spec = {"kind": "constant", "value": SIDE}
_ANYTHING: list[Spec] = [
    TENSOR,
    INT,
    {"kind": "float"},
    {"kind": "list"},
    {"kind": "constant", "value": [SIDE, SIDE]},
    {"kind": "object"},
    {"kind": "module", "name": "Linear"},
    {"kind": "constant", "value": False},
    dict(TENSOR, kind="array"),
    {"kind": "constant", "value": None},
    {"kind": "dict"},
]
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
    "Sequential": lambda: nn.Sequential(*(_MODULES[n]() for n in "Conv2d BatchNorm2d ConvTranspose2d Linear".split())),
}
OMITTED = object()


def candidates(hints: dict[str, list[Spec]], slot: str) -> list[Spec]:
    """What to try in a slot, best first. A hint marked `sure` rules the rest out."""
    general = re.sub(r"\[\d+\]", "[]", slot)
    last = re.search(r"\.\w+(\[\])*$", general)
    known = hints.get(slot) or hints.get(general) or (hints.get(last.group()) if last else None) or []
    if any(spec.get("sure") for spec in known):
        return known
    guesses = [INT, *_ANYTHING] if last and not known else _ANYTHING
    return known + [spec for spec in guesses if spec not in known]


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
    """`style` varies the values."""

    def __init__(self, job: dict[str, Any], recipe: Recipe, style: dict[str, Any]) -> None:
        self.job = job
        #: Grows as unknown slots are met.
        self.recipe = dict(recipe)
        self.hints: dict[str, list[Spec]] = job["hints"]
        self.style = style
        #: "cpu", "cuda" or "pretend".
        self.device: str = job["device"]
        #: The tensors whose gradients are compared.
        self.leaves: dict[str, Any] = {}
        #: Counts the calls made with one object; the second gets other values.
        self.call = 0
        self._shared: dict[str, Any] = {}

    def make(self, slot: str) -> Any:
        if slot not in self.recipe:
            self.recipe[slot] = candidates(self.hints, slot)[0]
        spec = self.recipe[slot]
        return getattr(self, "_" + spec["kind"])(slot, spec)

    def arguments(self, function: Any, prefix: str = "") -> tuple[list[Any], dict[str, Any]]:
        """By position as far as possible, since the other version may name its parameters differently."""
        positional: list[Any] = []
        named: dict[str, Any] = {}
        is_in_order = True
        for parameter in inspect.signature(function).parameters.values():
            slot = prefix + parameter.name if prefix else self.job["renamed"].get(parameter.name, parameter.name)
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                if parameter.kind is parameter.VAR_KEYWORD:
                    named.update(self.make(slot) if slot in self.recipe else {})
                elif is_in_order and (slot in self.hints or slot in self.recipe):
                    positional += self.make(slot)
                continue
            if parameter.default is not parameter.empty and slot not in self.hints:
                self.recipe.setdefault(slot, {"kind": "default"})
            value = self.make(slot)
            is_in_order &= value is not OMITTED and parameter.kind is not parameter.KEYWORD_ONLY
            if is_in_order:
                positional.append(value)
            elif value is not OMITTED:
                named[parameter.name] = value
        return positional, named

    def _random(self, slot: str) -> Any:
        _generator.seed(zlib.crc32(f"{slot}/{self.style.get('seed', 0)}/{self.call}".encode()))
        return _generator

    def _array(self, slot: str, spec: Spec) -> Any:
        shape, dtype, random = spec["shape"], spec["dtype"], self._random(slot)
        values = spec.get("values") or self.style.get("values", "")
        if self.style.get("integers") and dtype == "float32" and spec.get("any_dtype"):
            return np.array(random.randint(-3, 4, shape), dtype="int64")
        if dtype in ("bool", "uint8"):
            return np.array(random.random_sample(shape) < {"negative": 0, "positive": 1}.get(values, 0.5), dtype=dtype)
        if "int" in dtype:
            return np.array(np.full(shape, SIDE) if values == "full" else random.randint(0, 3, shape), dtype=dtype)
        data = np.array(random.standard_normal(shape), dtype="float32")
        if values in ("positive", "negative"):
            data = (np.abs(data) + 0.1) * (1 if values == "positive" else -1)
        elif values == "unit":
            data = 0.05 + 0.9 / (1 + np.exp(-data))
        elif values == "ties":
            data = np.array(np.round(data * 2) / 2)
            if data.ndim > 1 and data.size:
                data[..., 0] = 1
        elif values == "nan" and data.size > 2:
            data.flat[1] = np.nan
        return np.array(data, dtype="float64" if self.style.get("double") and spec.get("any_float", True) else dtype)

    def _tensor(self, slot: str, spec: Spec) -> Any:
        array = self._array(slot, spec)
        is_byte = array.dtype == bool and torch.__version__.startswith(("0.", "1.0", "1.1."))
        tensor = torch.from_numpy(array.astype("uint8") if is_byte else array)
        if self.style.get("transposed") and tensor.dim() > 1:
            tensor = tensor.transpose(-1, -2).contiguous().transpose(-1, -2)
        tensor = tensor if spec.get("host") else self.place(tensor)
        if spec.get("parameter") and tensor.is_floating_point():
            tensor = nn.Parameter(tensor)
            tensor.grad = torch.zeros_like(tensor).copy_(torch.from_numpy(self._array(slot + ".grad", spec)))
            return tensor
        if (
            tensor.is_floating_point()
            and spec.get("may_need_grad", True)
            and (self.style.get("grad") or spec.get("grad"))
        ):
            self.leaves[slot + "'" * self.call] = tensor.requires_grad_()
            return tensor if spec.get("leaf") else tensor.clone()  # a leaf could not be written to
        return tensor

    def place(self, tensor: Any) -> Any:
        return tensor.cuda() if self.device == "cuda" else tag(tensor) if self.device == "pretend" else tensor

    def _constant(self, _: str, spec: Spec) -> Any:
        return list(spec["value"]) if isinstance(spec["value"], list) else spec["value"]

    def _float(self, slot: str, _: Spec) -> float:
        """Rising from one parameter to the next, so that a low and a high bound make a range."""
        floats = [each for each, spec in self.recipe.items() if spec["kind"] == "float"]
        return (floats.index(slot) + 1 + self.call / 2) / (len(floats[: floats.index(slot)]) + 4)

    def _default(self, *_: Any) -> Any:
        return OMITTED

    def _size(self, _: str, spec: Spec) -> Any:
        return torch.Size(spec["shape"])

    def _device(self, *_: Any) -> Any:
        return torch.device("cpu" if self.device == "cpu" else "cuda")

    def _stub(self, slot: str, _: Spec) -> Stub:
        return Stub(slot, "nothing is known about it")

    def _list(self, slot: str, spec: Spec) -> Any:
        items = [self.make(f"{slot}[{index}]") for index in range(spec.get("length", 2))]
        return tuple(items) if spec.get("tuple") else items

    def _dict(self, slot: str, _: Spec) -> Entries:
        entries = Entries()
        entries.source = self, slot
        return entries

    def _object(self, slot: str, _: Spec) -> Settings:
        return Settings(self, slot)

    def _global(self, _: str, spec: Spec) -> Any:
        value = importlib.import_module(spec["module"])
        for name in spec["name"].split("."):
            value = getattr(value, name)
        return value

    def _recorded(self, slot: str, spec: Spec) -> Any:
        """One call's arguments are read together, so that those which were one object still are."""
        key = f"{spec['path']}/{self.call}"
        if key not in self._shared:
            with open(spec["path"], "rb") as file:
                unpacker = Unpacker(file, self.job["modules"], self.place, all_placed=not spec["has_cuda"])
                self._shared[key] = unpacker.load()
            self.leaves.update({f"recorded tensor {n + 1}" + "'" * self.call: t for n, t in enumerate(unpacker.leaves)})
        value = self._shared[key][spec["name"]]
        return self._shared.setdefault(slot, value) if isinstance(value, nn.Module) else value

    def _module(self, slot: str, spec: Spec) -> Any:
        if slot not in self._shared:
            self._shared[slot] = self._prepared(slot, _MODULES[spec["name"]]())
        return self._shared[slot]

    def _instance(self, slot: str, spec: Spec) -> Any:
        if slot not in self._shared:
            kind = self._global(slot, spec)
            positional, named = self.arguments(constructor_of(kind), slot + ":")
            self._shared[slot] = self._prepared(slot, kind(*positional, **named))
        return self._shared[slot]

    def _prepared(self, slot: str, made: Any) -> Any:
        """Weights that depend on their names alone: fresh ones may be zero, uninitialised, or differ by version."""
        modules = (
            [made] if isinstance(made, nn.Module) else [m for m in vars(made).values() if isinstance(m, nn.Module)]
        )
        for module in modules:
            for name, parameter in module.named_parameters():
                with contextlib.suppress(RuntimeError, ValueError):  # lazy and quantised parameters stay as they are
                    _fill(parameter, name)
                    self.leaves[f"{slot}.{name}"] = parameter
            if self.style.get("double"):
                module.double()
            if self.device != "cpu":
                module.cuda()
            module.train(not self.style.get("eval"))
            for name, parameter in module.named_parameters() if self.job["fills_gradients"] else ():
                if parameter.requires_grad:
                    parameter.grad = _fill(torch.zeros_like(parameter), name + ".grad")
        return made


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
            tensor.data.copy_(torch.from_numpy(np.resize(values.astype("float32"), count)).view(tensor.shape))
    return tensor
