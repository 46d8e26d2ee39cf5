"""Watches a function's calls to custom operators, to describe their results or to check a fake kernel."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator
from unittest import mock

import torch

from ..observe.subject import Subject, seed
from ..protocol.failures import Place
from ..protocol.inputs import Scenario
from ..protocol.jobs import CheckOperator, DescribeOperators
from ..protocol.replies import Opcheck, SeenOperator
from ..sandbox.devices import FunctionMode, tensors_in
from ..sandbox.failures import place_of
from .fake_kernels import Sample, fake_body, result_dtypes, result_sizes

_BUILT_IN = ("aten", "prim", "prims", "profiler", "quantized", "c10d")
_SAMPLES_CHECKED = 4
#: A size that a threshold decides may stay the same over a wide range of values.
_SCALES = (0.1, 10, 0, -1, 1000)


class _Watcher(FunctionMode):  # type: ignore[misc]
    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject = subject
        self.samples: dict[Any, list[Sample]] = {}
        self.places: dict[Any, Place] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operator = getattr(function, "default", None) if isinstance(function, torch._ops.OpOverloadPacket) else function
        frame = self.subject.guard.user_frame()
        if not isinstance(operator, torch._ops.OpOverload) or operator.namespace in _BUILT_IN or frame is None:
            return function(*args, **kwargs)
        given = dict(zip((each.name for each in operator._schema.arguments), args), **kwargs)
        copied = {name: _copy(value) for name, value in given.items()}
        result = function(*args, **kwargs)
        self.samples.setdefault(operator, []).append((copied, result))
        self.places.setdefault(operator, place_of(frame.f_code.co_filename, frame.f_lineno, self.subject.project))
        return result


def _copy(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def _watch(subject: Subject, scenarios: list[Scenario]) -> _Watcher:
    watcher = _Watcher(subject)
    for scenario in scenarios:
        with contextlib.suppress(BaseException), subject.guard.limited(subject.limits.call_seconds):
            seed(0, subject.device)
            call = subject.prepare(subject.builder(scenario.recipe, scenario.style))
            # An operator is described and checked on the arguments that compiled code gives it.
            with watcher, mock.patch("torch.compiler.is_compiling", lambda: True, create=True):
                call()
    return watcher


def describe_operators(subject: Subject, task: DescribeOperators) -> list[SeenOperator]:
    watcher, found = _watch(subject, task.scenarios), []
    for operator, samples in watcher.samples.items():
        if _takes_fake_tensors(operator, samples[0][0]):
            continue
        name, schema = operator.name(), str(operator._schema)
        every = [*samples, *_resized(operator, samples[0][0])]
        seen = SeenOperator(
            name=name,
            place=watcher.places[operator],
            schema=schema[schema.index("(") :],
            parameters=_parameters(operator),
            body=tuple(fake_body(every)),
            is_composite=torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd"),
            sizes=result_sizes(every),
            dtypes=result_dtypes(every),
        )
        found.append(seen)
    return found


def check_operator(subject: Subject, task: CheckOperator) -> Opcheck:
    """`opcheck` on results of several sizes, since a size hard-coded from one sample passes on that sample."""
    samples = _watch(subject, task.scenarios).samples
    operator = next((each for each in samples if each.name() == task.operator), None)
    if operator is None:
        return Opcheck(was_reached=False)
    every = [*samples[operator], *_resized(operator, samples[operator][0][0])]
    # `opcheck` takes an argument with a NaN, which equals nothing, for one that the operator wrote to.
    finite = [sample for sample in every if all(each.isfinite().all() for each in tensors_in(sample[0]))]
    by_size = {str([each.shape for each in tensors_in(result)]): given for given, result in finite}
    try:
        for given in list(by_size.values())[:_SAMPLES_CHECKED]:
            torch.library.opcheck(operator, *_split(operator, given))
            _check_strides(operator, given)
    except Exception as error:  # its own message only points at its cause
        return Opcheck(was_reached=True, failure=subject.failure(error.__cause__ or error))
    return Opcheck(was_reached=True)


def _split(operator: Any, given: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    names = [each.name for each in operator._schema.arguments if not each.kwarg_only]
    count = next((index for index, name in enumerate(names) if name not in given), len(names))
    return tuple(given[name] for name in names[:count]), {k: v for k, v in given.items() if k not in names[:count]}


def _call(operator: Any, given: dict[str, Any]) -> Any:
    positional, named = _split(operator, given)
    return operator(*positional, **named)


def _check_strides(operator: Any, given: dict[str, Any]) -> None:
    """The `opcheck` of an older torch does not, and Inductor lays its code out by them."""
    reals = tensors_in(_call(operator, {name: _copy(value) for name, value in given.items()}))
    for real, fake in zip(reals, tensors_in(_faked(operator, given))):
        for size, found, wanted in zip(real.shape, fake.stride(), real.stride()):
            if size > 1 and real.numel() and isinstance(found, int) and found != wanted:
                raise AssertionError(f"its result has the strides {fake.stride()}, and the real one {real.stride()}")


def _faked(operator: Any, given: dict[str, Any]) -> Any:
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    with FakeTensorMode(shape_env=ShapeEnv(), allow_fallback_kernels=False) as mode:
        return _call(
            operator,
            {
                k: mode.from_tensor(v, static_shapes=True) if isinstance(v, torch.Tensor) else v
                for k, v in given.items()
            },
        )


def _takes_fake_tensors(operator: Any, given: dict[str, Any]) -> bool:
    try:
        _faked(operator, given)
    except Exception:
        return False
    return True


def _parameters(operator: Any) -> str:
    parts = []
    for each in operator._schema.arguments:
        if each.kwarg_only and "*" not in parts:
            parts.append("*")
        parts.append(f"{each.name}={each.default_value!r}" if each.has_default_value() else each.name)
    return ", ".join(parts)


def _resized(operator: Any, given: dict[str, Any]) -> Iterator[Sample]:
    """Calls with one size or number changed at a time, to tell what each size of the result follows."""
    tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
    floating = {name: value for name, value in tensors.items() if value.is_floating_point()}
    changes: list[dict[str, Any]] = [{name: value * scale for name, value in floating.items()} for scale in _SCALES]
    with contextlib.suppress(TypeError):  # Apple's GPUs have no float64
        changes.append({name: value.double() for name, value in floating.items()})
    # A result of int64 may follow an argument's dtype, or be so whatever that is.
    changes.append({name: value.int() for name, value in tensors.items() if value.dtype == torch.int64})
    # Native kernels may not check their sizes, so tensors only grow, and those that match grow together.
    for dim, size in sorted(
        {(dim, size) for value in tensors.values() for dim, size in enumerate(value.shape) if size}
    ):
        alike = {name: value for name, value in tensors.items() if value.dim() > dim and value.size(dim) == size}
        for extra in (1, 3):
            index = torch.arange(size + extra) % size
            changes.append({name: value.index_select(dim, index.to(value.device)) for name, value in alike.items()})
    for name, value in given.items():
        if type(value) in (int, float):
            changes += [{name: value + 1}, {name: value * 4}]
    for change in changes:
        with contextlib.suppress(Exception):
            varied = {name: _copy(value) for name, value in {**given, **change}.items()}
            yield varied, _call(operator, {name: _copy(value) for name, value in varied.items()})
