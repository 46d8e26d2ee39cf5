"""Whether a rewrite computes the same once compiled, where code under `is_compiling()` runs for the first time."""

from __future__ import annotations

import contextlib
import io
import random
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from generated.inputs import Argument, Call, Gradient, Values
from generated.oracle import Change

#: All of one dtype and size, so that one graph serves them all. Those with a NaN come last.
CALLS = [
    Call(Argument(values=x, gradient=Gradient.COMPUTED), Argument(values=y, gradient=Gradient.COMPUTED))
    for x, y in product(Values, (Values.MIXED, Values.ZERO))
]
Numbers = dict[str, torch.Tensor]


class DoesNotCompile(Exception):
    """That is no silent fault: `migrate` compiles a fix before it keeps it."""


def change_once_compiled(old: str, new: str) -> Change | None:
    """The original runs eagerly. Where it raises, or its gradient is not finite, anything goes."""
    torch.compiler.reset()
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        run_old, run_new = _runner(old, is_compiled=False), _runner(new, is_compiled=True)
        for call in CALLS:
            try:
                before = run_old(call)
            except Exception:
                continue
            try:
                after = run_new(call)
            except torch._dynamo.exc.TorchDynamoException as error:
                raise DoesNotCompile from error
            except Exception as error:
                return Change(call, f"raises {error!r}")
            if what := next(_differences(before, after), None):
                return Change(call, what)
    return None


def _runner(text: str, *, is_compiled: bool) -> Callable[[Call], Numbers]:
    namespace: dict[str, Any] = {"__name__": "program"}
    exec(compile(text, "<program>", "exec"), namespace)
    torch.manual_seed(0)
    program = namespace["Net"]() if "Net" in namespace else namespace["run"]
    parameters = dict(program.named_parameters()) if "Net" in namespace else {}
    function = torch.compile(program, backend="aot_eager") if is_compiled else program
    return lambda call: _numbers(function, parameters, call)


def _numbers(function: Callable[..., Any], parameters: Numbers, call: Call) -> Numbers:
    """Flat, and with zeros for a gradient of None: the manual owns up to a constant's shape, and to those zeros."""
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    generator = torch.Generator().manual_seed(call.seed)
    (x, x_leaf), (y, y_leaf) = (each.build(call.rows, generator) for each in (call.x, call.y or call.x))
    results = [torch.as_tensor(each) for each in tree_leaves(function(x, y))]
    found = {f"result[{place}]": each.detach() for place, each in enumerate(results)}
    leaves = {"x": x_leaf, "y": y_leaf, **parameters}
    loss = sum(each.sum() for each in results if each.requires_grad) + 0 * torch.ones((), requires_grad=True)
    gradients = torch.autograd.grad(loss, [*leaves.values()], allow_unused=True, materialize_grads=True)
    found |= {f"gradient of {name}": each for name, each in zip(leaves, gradients, strict=True)}
    return {place: each.flatten().double() for place, each in found.items()}


def _differences(before: Numbers, after: Numbers) -> Iterator[str]:
    for place, old in before.items():
        if place.startswith("gradient") and not old.isfinite().all():
            continue
        new = after[place]
        tolerance = 1e-4 * max([0.1, *old.nan_to_num(0, 0, 0).abs().tolist()])
        if old.shape != new.shape or not torch.allclose(old, new, rtol=0, atol=tolerance, equal_nan=True):
            yield f"{place}: {old[:6].tolist()} became {new[:6].tolist()}"
