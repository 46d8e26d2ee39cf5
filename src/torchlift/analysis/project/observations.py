"""What runs of the user's code showed, as evidence for inference and for rules."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path

from torchlift.analysis.project.hindrances import CompilerEvidence
from torchlift.analysis.project.sightings import Seen
from torchlift.analysis.syntax.scopes import bound_name, scope_of
from torchlift.analysis.syntax.tree import FUNCTIONS, ancestors, function_of, module_of
from torchlift.analysis.values import Value

TOP_LEVEL = "<module>"


@dataclass(frozen=True)
class Operator:
    """A custom operator that the compiler cannot see through, and the fake kernel that its calls suggest."""

    #: As in `torch.library`: `namespace::name`.
    name: str
    #: The schema without the name: `(Tensor points, float reach) -> Tensor`.
    schema: str
    parameters: str
    #: The fake kernel's statements. Empty where its results could not be described.
    body: tuple[str, ...]
    #: Its kernel is CompositeImplicitAutograd, which takes no fake kernel.
    is_composite: bool = False
    #: Where it gives one tensor: a formula for each size, or None for one that depends on values.
    sizes: tuple[str | None, ...] | None = None
    #: Those that this tensor had.
    dtypes: tuple[str, ...] = ()


@dataclass
class Observations:
    #: By file, function and variable.
    variables: dict[tuple[Path, str, str], Value] = field(default_factory=dict)
    #: By the outside name that the project calls, or the name of the project's own custom operator.
    operators: dict[str, list[Operator]] = field(default_factory=dict)
    sightings: dict[Path, list[Seen]] = field(default_factory=dict)
    compiler: CompilerEvidence = field(default_factory=CompilerEvidence)
    #: The run is a `migrate --compile`.
    is_for_compiler: bool = False

    @property
    def has_run(self) -> bool:
        """Whether a run of the user's program left anything for a rule to act on."""
        return any(self.sightings.values()) or self.compiler != CompilerEvidence()

    def of(self, binding: ast.AST) -> Value | None:
        """A parameter is seen on entry. Any other variable is seen at the end, so it must have one binding."""
        if not self.variables:
            return None
        scope, name = scope_of(binding), bound_name(binding) or ""
        if not (isinstance(binding, ast.arg) or len(scope.all_bindings(name)) == 1):
            return None
        return self.variables.get((scope.module.path, qualified_name(scope.node), name))


def function_key(node: ast.AST) -> tuple[Path, str]:
    """Of the function that the node stands in."""
    function = function_of(node)
    return module_of(node).path, qualified_name(function) if function else TOP_LEVEL


def qualified_name(node: ast.AST) -> str:
    openers = [each for each in (node, *ancestors(node)) if isinstance(each, (ast.ClassDef, *FUNCTIONS))]
    if not isinstance(node, (ast.Module, ast.ClassDef, *FUNCTIONS)):
        return ""
    return ".".join(each.name for each in reversed(openers)) or TOP_LEVEL


def call_key(call: ast.Call) -> tuple[Path, str, str]:
    """Its function's key, and the text of what it calls."""
    return *function_key(call), ast.unparse(call.func)
