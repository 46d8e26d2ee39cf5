"""Runs a program, and notes all that its caller could see. Nothing of torchlift is used."""

from __future__ import annotations

import contextlib
import io
import random
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from generated.inputs import Call

TRAINING_STEPS = 3


@dataclass(frozen=True)
class Seen:
    """A tensor or an array as it was at one moment."""

    kind: type
    values: torch.Tensor
    is_contiguous: bool = True
    requires_grad: bool = False


@dataclass
class Observation:
    #: What was seen, by where: `result[0]`, `gradient of x`. It ends where the program raised.
    facts: dict[str, object] = field(default_factory=dict)
    error: str | None = None


def observe(text: str, calls: list[Call]) -> list[Observation]:
    """One observation for each call."""
    with warnings.catch_warnings(), _surroundings_restored():
        warnings.simplefilter("ignore")
        namespace: dict[str, Any] = {"__name__": "program"}
        try:
            exec(compile(text, "<program>", "exec"), namespace)
        except Exception as error:
            return [Observation(error=repr(error)) for _ in calls]
        observations = [_observe_call(namespace, call) for call in calls]
        if "library" in namespace:  # the program's next version defines the same operator
            namespace["library"]._destroy()
        return observations


def divides_into_float32(text: str, call: Call) -> bool:
    """Whether the program divides integers on this call, which gives float32 however wide its arguments are."""
    with _Divisions() as divisions:
        observe(text, [call])
    return divisions.made_float32


class _Divisions(torch.overrides.TorchFunctionMode):
    made_float32 = False

    def __torch_function__(self, function: Any, kinds: Any, given: Any = (), keywords: Any = None) -> Any:
        result = function(*given, **(keywords or {}))
        if getattr(function, "__name__", "") in ("div", "__truediv__") and not given[0].is_floating_point():
            self.made_float32 |= result.dtype is torch.float32
        return result


@contextlib.contextmanager
def _surroundings_restored() -> Iterator[None]:
    from torch._dynamo import config

    settings = {name: getattr(config, name) for name in ("capture_scalar_outputs", "allow_rnn", "suppress_errors")}
    deferred = set(config.reorderable_logging_functions)
    vision = sys.modules.get("torchvision")
    sys.modules["torchvision"] = _torchvision()
    try:
        yield
    finally:
        del sys.modules["torchvision"]
        if vision is not None:
            sys.modules["torchvision"] = vision
        config.reorderable_logging_functions.intersection_update(deferred)
        for name, value in settings.items():
            setattr(config, name, value)


def _torchvision() -> types.ModuleType:
    """The real weights are a download. This one's model is the name of those that would be loaded."""

    def resnet50(pretrained: bool = False, *, weights: str | None = None) -> str | None:
        return "IMAGENET1K_V1" if pretrained else {"DEFAULT": "IMAGENET1K_V2"}.get(weights or "", weights)

    module = types.ModuleType("torchvision")
    module.__dict__["models"] = types.SimpleNamespace(resnet50=resnet50)
    return module


def _observe_call(namespace: dict[str, Any], call: Call) -> Observation:
    observation, printed = Observation(), io.StringIO()
    facts = observation.facts
    torch.default_generator.manual_seed(call.seed)
    np.random.seed(call.seed)
    random.seed(call.seed)
    try:
        with contextlib.redirect_stdout(printed), torch.enable_grad():
            if "Net" in namespace:
                _train(namespace["Net"]().to(call.x.dtype), call, facts)
            else:
                _step(namespace["run"], call, 0, facts)
            facts["autograd is on"] = torch.is_grad_enabled()
    except Exception as error:
        observation.error = repr(error)
        return observation
    facts["printed"] = printed.getvalue()
    facts["next random numbers"] = (torch.rand(()).item(), np.random.rand(), random.random())
    return observation


def _train(net: torch.nn.Module, call: Call, facts: dict[str, object]) -> None:
    """Weight decay and momentum move a parameter whose gradient is zero, and leave one that has none."""
    parameters = dict(net.named_parameters())
    optimiser = torch.optim.SGD(parameters.values(), lr=0.01, momentum=0.9, weight_decay=0.5)
    _step(net, call, 0, facts)
    for name, parameter in parameters.items():
        facts[f"gradient of {name}"] = _seen_gradient(parameter)
    # Later steps make much of a last bit, which in a half or among large values is too much to judge by.
    if call.is_ordinary:
        for step in range(1, TRAINING_STEPS):
            optimiser.step()
            net.zero_grad()
            _step(net, call, step, {})
        optimiser.step()
    for name, tensor in net.state_dict().items():
        facts[f"{name} after training"] = _seen(tensor)


def _step(function: Callable[..., object], call: Call, number: int, facts: dict[str, object]) -> None:
    generator = torch.Generator().manual_seed(call.seed + number)
    x, x_leaf = call.x.build(call.rows, generator)
    y, y_leaf = call.y.build(call.rows, generator) if call.y else (x, x_leaf)
    parts = {**dict(_parts("result", function(x, y))), "x": x, "y": y}
    facts.update({name: _seen(part) for name, part in parts.items()})
    tensors = {name: part for name, part in parts.items() if isinstance(part, torch.Tensor)}
    facts["shared memory"] = _sharing(tensors)
    terms = [_weighted(each) for name, each in tensors.items() if name.startswith("result") and each.requires_grad]
    if terms:
        torch.autograd.backward(terms)
    facts["gradient of x"], facts["gradient of y"] = _seen_gradient(x_leaf), _seen_gradient(y_leaf)


def _weighted(result: torch.Tensor) -> torch.Tensor:
    """Unequal weights, since the sum of a softmax has no gradient."""
    return (result.flatten() * torch.linspace(0.5, 1, result.numel(), dtype=result.dtype)).sum()


def _parts(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list | tuple):
        # torch's named tuples differ by the function that gave them.
        yield f"{name} is a", "tuple" if isinstance(value, tuple) else type(value).__name__
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _parts(f"{name}[{key!r}]", item)
    else:
        yield name, value


def _sharing(tensors: dict[str, torch.Tensor]) -> list[list[str]]:
    groups: dict[int, list[str]] = {}
    for name, tensor in tensors.items():
        if tensor.numel():
            groups.setdefault(tensor.untyped_storage().data_ptr(), []).append(name)
    return [names for names in groups.values() if names[1:]]


def _seen(value: object) -> object:
    if isinstance(value, torch.Tensor):
        return Seen(type(value), value.detach().clone(), value.is_contiguous(), value.requires_grad)
    if isinstance(value, np.ndarray | np.generic | float):
        return Seen(type(value), torch.from_numpy(np.array(value)))
    return repr(value)


def _seen_gradient(leaf: torch.Tensor) -> Seen | None:
    return Seen(torch.Tensor, leaf.grad.clone()) if leaf.is_leaf and leaf.grad is not None else None
