"""Which calls may reach a custom operator."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlift.analysis.syntax.tree import FUNCTIONS, literal

if TYPE_CHECKING:
    from torchlift.analysis.infer.inference import Inference

_BUILT_IN = frozenset({"aten", "prim", "prims", "quantized", "load_library"})


def operator_key(inference: Inference, call: ast.Call) -> str | None:
    """`namespace::name` for an operator called directly, or the dotted name of a function of a `torch_*` package."""
    name = inference.names.resolve(call.func) or ""
    parts = name.split(".")
    if parts[:2] == ["torch", "ops"]:
        return "::".join(parts[2:4]) if parts[3:] and parts[2] not in _BUILT_IN else None
    if name.startswith("torch_"):
        return name
    for origin in inference.names.origins(call.func):
        for decorator in origin.decorator_list if isinstance(origin, FUNCTIONS) else ():
            if isinstance(decorator, ast.Call) and decorator.args:
                if inference.names.resolve(decorator.func) == "torch.library.custom_op":
                    return str(literal(decorator.args[0]))
    return None
