"""Fixes that answer what the compiler met in a run of the program's step."""

from __future__ import annotations

import ast
from dataclasses import replace as changed

from torchlift.api import Change, Context, Finding, Fix, FixClass, Hindrance, Proof, Severity, last_name
from torchlift_codemods.graph._settings import setting_fix

#: `import torch` is enough for this one.
_DYNAMO = "torch._dynamo.config"


def setting_for(
    function: ast.FunctionDef, context: Context, hindrance: Hindrance, assignment: str, note: str, module: str = _DYNAMO
) -> Finding | None:
    """`assignment` sets an attribute of `module`."""
    if hindrance not in context.hindrances(function) or context.project_has(assignment.partition(" ")[0]):
        return None
    fix = setting_fix(f"{module}.{assignment}", function.body[0], note)
    fix = changed(fix, needs=Proof.COMPILED_STEP, modules=[] if module == _DYNAMO else [module])
    return Finding(f"`{assignment}` might help the compiler", Severity.GRAPH_BREAK, fix)


def step_fix(changes: list[Change], note: str, *, for_graph: bool) -> Fix:
    return Fix(changes, FixClass.UNSAFE, note, Proof.COMPILED_STEP, for_graph=for_graph)


def is_decorated(function: ast.FunctionDef, *names: str) -> bool:
    return any(last_name(getattr(each, "func", each)) in names for each in function.decorator_list)
