"""Whether anything else refers to a tensor."""

from __future__ import annotations

import ast

from torchlift.analysis.infer.evaluator import Evaluator
from torchlift.analysis.infer.tensor_types import tensor_type
from torchlift.analysis.infer.usage import Role, Usage
from torchlift.analysis.libraries import nn_names, vocabulary
from torchlift.analysis.libraries.torch_names import SHARING_CALLS
from torchlift.analysis.syntax.crowds import MAX_BINDINGS
from torchlift.analysis.syntax.flow import assigned_targets, assigned_value, bindings_of
from torchlift.analysis.syntax.scopes import scope_of
from torchlift.analysis.syntax.tree import keyword, line_of
from torchlift.analysis.values import Kind

_SHAREABLE = Kind.TENSOR | Kind.ARRAY | Kind.BATCH | Kind.UNKNOWN


class Ownership:
    def __init__(self, evaluator: Evaluator, usage: Usage) -> None:
        self.evaluator = evaluator
        self.usage = usage
        self.names = evaluator.names

    def is_fresh(self, node: ast.expr) -> bool:
        """Whether the expression makes a tensor that nothing else refers to."""
        while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not self.names.resolve(node.func):
            if tensor_type(self.evaluator.classes, node.func):
                break
            method = node.func.attr
            if method not in vocabulary.ALIASING and not vocabulary.is_in_place(method):
                return method in vocabulary.TENSOR_METHODS and (method != "new" or len(node.args) != 1)
            node = node.func.value
        if isinstance(node, ast.Call):
            return self._gives_fresh(node)
        if isinstance(node, ast.UnaryOp):
            return not isinstance(node.op, ast.UAdd)
        return isinstance(node, ast.BinOp | ast.Compare)

    def _gives_fresh(self, call: ast.Call) -> bool:
        """For a call of a function, as against a method."""
        name = self.names.resolve(call.func) or ""
        short = name.rpartition(".")[2]
        if tensor_type(self.evaluator.classes, call.func):
            is_copied = len(call.args) != 1 or not self.evaluator.value(call.args[0]).may_be(_SHAREABLE)
            return is_copied or self.is_fresh(call.args[0])
        if name.startswith("numpy.random.") or name in ("numpy.array", "numpy.zeros", "numpy.ones"):
            return True
        if name in SHARING_CALLS or short in vocabulary.ALIASING or vocabulary.is_in_place(short):
            return bool(call.args) and self.is_fresh(call.args[0])
        if name.startswith("torch.nn.functional."):
            return short not in nn_names.SHARING_FUNCTIONS and not call.keywords
        return name == f"torch.{short}" and short in vocabulary.OPERATIONS and keyword(call, "out") is None

    def is_private(self, name: ast.expr) -> bool:
        """Whether this is a local name that alone refers to its tensor, so that rebinding it loses nothing."""
        if not isinstance(name, ast.Name) or not (bindings := bindings_of(name)):
            return False
        if len(bindings) > MAX_BINDINGS:
            return False
        for binding in bindings:
            value = assigned_value(binding)
            if scope_of(binding) is not scope_of(name) or value is None or len(assigned_targets(value)) != 1:
                return False
            if not self.is_fresh(value) and not self._is_private_view(value, name):
                return False
        return not any(use.role in (Role.SHARE, Role.ESCAPE) for use in self.usage.earlier_uses(name))

    def _is_private_view(self, value: ast.expr, name: ast.Name) -> bool:
        """`x = x.view(-1)` hands the only reference on."""
        base = value
        while (
            isinstance(base, ast.Call)
            and isinstance(base.func, ast.Attribute)
            and base.func.attr in vocabulary.ALIASING
        ):
            base = base.func.value
        if not isinstance(base, ast.Name) or base is value or base.id != name.id:
            return False
        return all(line_of(binding) < base.lineno for binding in bindings_of(base)) and self.is_private(base)
