"""Writes a scenario as source that a user can paste, and runs such source."""

from __future__ import annotations

import contextlib
import inspect
import math
from typing import Any

import numpy as np
import torch

from ..inputs.building import Builder, Settings
from ..protocol.jobs import Paste, Spell
from ..protocol.replies import Spelled
from ..protocol.snapshots import Part, Where
from ..sandbox import stubs
from .parts import walk
from .subject import Call, Subject, seed

_OWNER = "model"
#: A larger tensor is written as random numbers in its range.
_MAX_WRITTEN = 48
_SHORT, _EXACT = 2, 17


class _CannotSpell(Exception):
    pass


def spell(subject: Subject, task: Spell) -> list[Spelled]:
    found = []
    for digits in (_SHORT, _EXACT):
        builder = subject.builder(task.scenario.recipe, task.scenario.style)
        with contextlib.suppress(Exception), subject.guard.limited(subject.limits.call_seconds):
            seed(0, subject.device)
            found.append(_Speller(subject, builder, digits).spelled(subject.prepare(builder)))
    return found


def paste(subject: Subject, task: Paste) -> list[str]:
    return [_output(subject, script) for script in task.scripts]


def _output(subject: Subject, script: str) -> str:
    printed: list[str] = []

    def listen(name: str, arguments: Any, _: Any) -> None:
        if name == "print":
            printed.append(" ".join(map(str, arguments)))

    stubs.listeners.append(listen)
    try:
        with subject.guard.limited(subject.limits.call_seconds), torch.enable_grad():
            seed(0, subject.device)
            exec(script, {})
    except (Exception, SystemExit) as error:
        printed.append(f"{type(error).__name__}: {str(error).strip()}".splitlines()[0])
    finally:
        stubs.listeners.remove(listen)
    return "\n".join(printed)


class _Speller:
    def __init__(self, subject: Subject, builder: Builder, digits: int) -> None:
        self.subject, self.builder, self.digits = subject, builder, digits
        self.imports = ["import torch"]

    def spelled(self, call: Call) -> Spelled:
        names = [*_positional_names(call), *call.named]
        values = dict(zip(names, [*call.positional, *call.named.values()]))
        if call.owner is not None:
            values = {_OWNER: call.owner, **values}
        lines = [line for name, value in values.items() for line in self._assignment(name, value)]
        passed = ", ".join([*names[: len(call.positional)], *(f"{name}={name}" for name in call.named)])
        text = f"{self._callee(call)}({passed})"
        set_up = [*dict.fromkeys(self.imports), "torch.manual_seed(0)", *lines]
        if not self.builder.style.tracks_grad:
            set_up.append("torch.set_grad_enabled(False)")
        return Spelled(tuple(set_up), text, tuple(names), _OWNER, _tracked_steps(call))

    def _callee(self, call: Call) -> str:
        name = self.subject.program.name
        if call.owner is not None:
            is_forward = isinstance(call.owner, torch.nn.Module) and name.endswith(".forward")
            return _OWNER if is_forward else f"{_OWNER}.{name.rpartition('.')[2]}"
        return self._imported(self.subject.program.module, name.replace(".__init__", ""))

    def _imported(self, module: str, name: str) -> str:
        if not all(part.isidentifier() for part in module.split(".")):
            raise _CannotSpell
        self.imports.append(f"from {module} import {name.partition('.')[0]}")
        return name

    def _assignment(self, name: str, value: Any) -> list[str]:
        lines = [f"{name} = {self._value(value)}"]
        if isinstance(value, torch.nn.Module) and self.digits == _EXACT and list(value.parameters()):
            lines.append(f"for parameter in {name}.parameters(): torch.nn.init.normal_(parameter)")
        if isinstance(value, torch.nn.Module) and self.subject.program.fills_gradients:
            lines.append(f"for parameter in {name}.parameters(): parameter.grad = torch.randn_like(parameter)")
        return lines

    def _value(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if isinstance(value, np.ndarray):
            self.imports.append("import numpy as np")
            return f"np.array({self._value(value.tolist())}, dtype={value.dtype.name!r})"
        if isinstance(value, float):
            return self._float(value, _EXACT)
        if value is None or isinstance(value, (int, str, torch.Size)):
            return repr(value)
        if isinstance(value, torch.dtype):
            return str(value)
        if isinstance(value, torch.Generator):
            return f"torch.Generator().manual_seed({value.initial_seed()})"
        if isinstance(value, torch.device):
            return f"torch.{value!r}"
        if isinstance(value, (list, tuple)):
            items = ", ".join(map(self._value, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' if len(value) == 1 else ''})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key!r}: {self._value(item)}" for key, item in value.items()) + "}"
        if isinstance(value, Settings):
            self.imports.append("from types import SimpleNamespace")
            return f"SimpleNamespace({self._passed([], {k: v for k, v in vars(value).items() if k != '_source'})})"
        return self._object(value)

    def _passed(self, positional: list[Any], named: dict[str, Any]) -> str:
        return ", ".join([*map(self._value, positional), *(f"{k}={self._value(v)}" for k, v in named.items())])

    def _object(self, value: Any) -> str:
        kind = type(value)
        if id(value) in self.builder.constructed:
            name = self._imported(kind.__module__, kind.__qualname__)
            text = f"{name}({self._passed(*self.builder.constructed[id(value)])})"
        elif kind is torch.nn.Sequential:
            text = f"torch.nn.Sequential({self._passed(list(value), {})})"
        elif isinstance(value, torch.nn.Module):
            text = f"torch.nn.{value!r}"
        else:
            raise _CannotSpell
        if isinstance(value, torch.nn.Module):
            dtype = next((each.dtype for each in value.parameters()), torch.float32)
            text += "" if dtype == torch.float32 else f".to({dtype})"
            text += "" if value.training else ".eval()"
        return text

    def _tensor(self, tensor: Any) -> str:
        shape, options = tuple(tensor.shape), ""
        if tensor.dtype not in (torch.float32, torch.int64, torch.bool) or not tensor.numel():
            options = f", dtype={tensor.dtype}"
        if not tensor.numel():
            text = f"torch.zeros({shape}{options})"
        elif tensor.numel() <= _MAX_WRITTEN:
            text = f"torch.tensor({self._elements(tensor.tolist(), tensor.dtype)}{options})"
        else:
            low, high = (self._elements(each.item(), tensor.dtype) for each in (tensor.min(), tensor.max()))
            fill = f"uniform_({low}, {high})" if tensor.is_floating_point() else f"random_({low}, {high} + 1)"
            text = f"torch.empty({shape}, dtype={tensor.dtype}).{fill}"
        if not tensor.is_contiguous():
            text = f"torch.empty_strided({shape}, {tensor.stride()}, dtype={tensor.dtype}).copy_({text})"
        return f"{text}.requires_grad_()" if tensor.requires_grad else text

    def _elements(self, nested: Any, dtype: Any) -> str:
        if isinstance(nested, list):
            return f"[{', '.join(self._elements(each, dtype) for each in nested)}]"
        if not isinstance(nested, float):
            return repr(nested)
        return self._float(nested, self.digits if dtype == torch.float64 else min(self.digits, 9))

    def _float(self, number: float, digits: int) -> str:
        return repr(float(f"{number:.{digits}g}")) if math.isfinite(number) else f"float('{number}')"


def _positional_names(call: Call) -> list[str]:
    parameters = inspect.signature(call.function).parameters.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    names += [f"argument{number + 1}" for number in range(len(names), len(call.positional))]
    is_taken = {"result", "torch", "np", *([_OWNER] if call.owner is not None else [])}
    return [name + "_" if name in is_taken else name for name in names[: len(call.positional)]]


def _tracked_steps(call: Call) -> tuple[str, ...]:
    try:
        parts = walk(Where(Part.RESULT), call())
        return tuple(where.steps for where, part, _ in parts if getattr(part, "grad_fn", None) is not None)
    except Exception:
        return ()
