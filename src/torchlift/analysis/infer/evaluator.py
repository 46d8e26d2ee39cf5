"""What one part of inference may ask of the whole."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import Protocol

from torchlift.analysis.project.classes import Classes
from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.tree import Function, Module
from torchlift.analysis.values import Value


class Evaluator(Protocol):
    """Values depend on each other in every direction, so the parts ask through this. `Inference` puts them together."""

    names: Names
    classes: Classes

    def value(self, node: ast.AST) -> Value:
        """That of an expression."""

    def binding(self, node: ast.AST) -> Value:
        """That of a stored name, parameter, import or definition, with what its uses tell."""

    def stored(self, target: ast.AST) -> Value:
        """What an assignment or loop puts into this target."""

    def returns(self, function: Function) -> Value:
        """What a call of the function gives."""

    def memoised(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Works a value out once, even if it depends on itself."""

    def looks_around(self, module: Module) -> bool:
        """Whether to search for the users of this file's code. In a large package, that would lead everywhere."""
