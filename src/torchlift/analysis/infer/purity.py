"""Whether evaluating an expression once more, once less or later could be noticed."""

from __future__ import annotations

import ast

from torchlift.analysis.libraries import vocabulary as words
from torchlift.analysis.project.names import Names
from torchlift.analysis.syntax.tree import keyword, walk

_PURE_BUILTINS = words.words(
    "len int float bool str abs min max round range list tuple isinstance hasattr getattr type slice sum zip enumerate"
)
_PURE_FUNCTIONS = words.words("torch.cuda.is_available torch.device torch.is_tensor torch.Size torch.from_numpy")
_PURE_OPERATIONS = (
    words.TENSOR_METHODS | words.ARRAY_METHODS | words.FACTORIES | words.LIKE_FACTORIES | words.JOINING | {"where"}
) - (words.RANDOM | {"backward", "sort", "fill", "add"})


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
        return isinstance(call.func, ast.Attribute) and call.func.attr in _PURE_OPERATIONS
    package, _, short = name.rpartition(".")
    if package == "builtins":
        return short in _PURE_BUILTINS
    if package in ("numpy", "numpy.linalg"):
        return short in words.NUMPY_ELEMENTWISE | words.NUMPY_REDUCTIONS | words.NUMPY_BUILDERS | {"norm", "where"}
    is_operation = package in ("torch", "torch.nn.functional") and short in _PURE_OPERATIONS | {"add", "sort"}
    return is_operation or package == "math" or name in _PURE_FUNCTIONS
