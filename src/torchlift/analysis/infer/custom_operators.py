"""Which calls may reach a custom operator."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.libraries.torch_names import BUILT_IN_NAMESPACES
from torchlift.analysis.syntax.tree import FUNCTIONS, literal


def operator_key(evaluator: Evaluator, call: ast.Call) -> str | None:
    """`namespace::name` for an operator called directly, or the dotted name of a function of a `torch_*` package."""
    name = evaluator.names.resolve(call.func) or ""
    parts = name.split(".")
    if parts[:2] == ["torch", "ops"]:
        return "::".join(parts[2:4]) if parts[3:] and parts[2] not in BUILT_IN_NAMESPACES else None
    if name.startswith("torch_"):
        return name
    for origin in evaluator.names.origins(call.func):
        for decorator in origin.decorator_list if isinstance(origin, FUNCTIONS) else ():
            if isinstance(decorator, ast.Call) and decorator.args:
                if evaluator.names.resolve(decorator.func) == "torch.library.custom_op":
                    return str(literal(decorator.args[0]))
    return None
