"""Sets the compiler up, counts what it makes, and tells the machine's faults from the code's."""

from __future__ import annotations

import os
from typing import Any, Callable

import torch

from ..protocol.replies import MachineFault, Unavailable

#: By what torch's exception says.
_MACHINE_FAULTS = {
    "InvalidCxxCompiler": MachineFault.NO_CXX_COMPILER,
    "TritonMissing": MachineFault.TRITON_MISSING,
    "GPUTooOldForTriton": MachineFault.GPU_TOO_OLD,
    "Cannot find a working triton": MachineFault.TRITON_BROKEN,
    "Python.h": MachineFault.NO_PYTHON_HEADERS,
    "Failed to find C compiler": MachineFault.NO_C_COMPILER,
    "Dynamo is not supported": MachineFault.PYTHON_UNSUPPORTED,
}
_ENVIRONMENT_SWITCHES = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")
#: A graph of these alone only reads a value.
_READING = ("item", "detach")


class CountingBackend:
    def __init__(self, name: str) -> None:
        self.inner = torch._dynamo.backends.registry.lookup_backend(name)
        self.graphs = self.runs = self.operators_run = 0

    def __call__(self, graph: Any, inputs: Any, **options: Any) -> Callable[..., Any]:
        calls = [node for node in graph.graph.nodes if node.op.startswith("call") and node.target not in _READING]
        operators = sum(map(_is_on_tensors, calls))
        compiled = self.inner(graph, inputs, **options)
        self.graphs += bool(calls)

        def run(*arguments: Any) -> Any:
            self.runs += 1
            self.operators_run += operators
            return compiled(*arguments)

        return run


def _is_on_tensors(node: Any) -> bool:
    """As against arithmetic on sizes, and NumPy's work, which Dynamo also puts into graphs."""
    result = node.meta.get("example_value")
    results = result if isinstance(result, (list, tuple)) else [result]
    is_numpy = type(node.target).__name__.startswith("numpy_") or "numpy" in getattr(node.target, "__name__", "")
    return any(isinstance(each, torch.Tensor) for each in results) and not is_numpy


def switched_off() -> Unavailable | None:
    if not hasattr(torch, "_dynamo"):
        return Unavailable(MachineFault.TORCH_TOO_OLD, str(torch.__version__))
    switches = (name for name in _ENVIRONMENT_SWITCHES if os.environ.get(name) == "1")
    return next((Unavailable(MachineFault.SWITCHED_OFF, name) for name in switches), None)


def machine_fault(error: BaseException) -> Unavailable | None:
    text = f"{error!r} {error} {getattr(error, 'inner_exception', '')!r}"
    return next((Unavailable(fault) for sign, fault in _MACHINE_FAULTS.items() if sign in text), None)


def compute_as_eager(backend: str) -> None:
    """Inductor has a generator of its own, and skips the rounding between two operations in half precision."""
    if backend == "inductor":
        from torch._inductor import config

        config.fallback_random = True
        if hasattr(config, "emulate_precision_casts"):
            config.emulate_precision_casts = True
