"""Whether evaluating an expression once more, once less or later could be noticed."""

from __future__ import annotations

import ast

from torchlift.analysis.libraries import vocabulary
from torchlift.analysis.libraries.python_names import PURE_BUILTINS
from torchlift.analysis.libraries.torch_names import PURE_FUNCTIONS
from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.tree import keyword, walk

_PURE_OPERATORS = vocabulary.OPERATIONS - vocabulary.RANDOM - {"backward"}
#: A list's `sort`, an array's `fill` and a set's `add` work in place.
_PURE_METHODS = (_PURE_OPERATORS | vocabulary.ARRAY_METHODS) - {"sort", "fill", "add"}
_PURE_IN_NUMPY = (
    vocabulary.NUMPY_ELEMENTWISE | vocabulary.NUMPY_REDUCTIONS | vocabulary.NUMPY_BUILDERS | {"norm", "where"}
)


def is_pure(names: Names, node: ast.AST) -> bool:
    for each in walk(node, skip=(ast.Lambda,)):
        if isinstance(each, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom):
            return False
        if isinstance(each, ast.Call) and not is_pure_call(names, each):
            return False
    return True


def is_pure_call(names: Names, call: ast.Call) -> bool:
    """The call itself, whatever its arguments do."""
    if keyword(call, "out"):
        return False
    name = names.resolve(call.func)
    if name is None:
        return isinstance(call.func, ast.Attribute) and call.func.attr in _PURE_METHODS
    package, _, short = name.rpartition(".")
    if package == "builtins":
        return short in PURE_BUILTINS
    if package in ("numpy", "numpy.linalg"):
        return short in _PURE_IN_NUMPY
    is_operation = package in ("torch", "torch.nn.functional") and short in _PURE_OPERATORS
    return is_operation or package == "math" or name in PURE_FUNCTIONS
