"""`torch.FloatTensor` and its like, through every way of choosing one for the CPU or for CUDA."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torchlift.analysis.libraries.dtypes import TENSOR_TYPES
from torchlift.analysis.project.classes import Classes, self_class
from torchlift.analysis.syntax.flow import assigned_value, bindings_of
from torchlift.analysis.syntax.scopes import default_of, owner_of
from torchlift.analysis.syntax.tree import block_of, last_name, module_of, parent, position, statement_of

TYPE_NAMES = frozenset({*TENSOR_TYPES, "Tensor"})
_MAX_ALIAS_DEPTH = 6
#: A dotted name, and the expression that chose it.
_Option = tuple[str, ast.expr]


@dataclass(frozen=True)
class Choice:
    """`cuda if condition else cpu`, or the reverse where `negated`."""

    condition: ast.expr
    negated: bool = False


@dataclass(frozen=True)
class TensorType:
    #: None for `torch.Tensor`, which has the default dtype on the default device.
    dtype: str | None
    #: None where the device is chosen at run time.
    cuda: bool | None
    choice: Choice | None = None
    #: `torch.Tensor` is among the options, and has no `is_cuda` to ask.
    includes_default: bool = False


def tensor_type(classes: Classes, node: ast.expr) -> TensorType | None:
    if (name := last_name(node)) and name not in classes.names.spellings(module_of(node), TYPE_NAMES):
        return None
    options = _options(classes, node, _MAX_ALIAS_DEPTH)
    types = [named_type(name) for name, _ in options or ()]
    known = [each for each in types if each is not None]
    if not options or len(known) != len(types):
        return None
    if len(set(known)) == 1:
        return known[0]
    if len({each.dtype or "float32" for each in known}) != 1:
        return None
    dtype, includes_default = known[0].dtype or "float32", any(each.dtype is None for each in known)
    on_cuda = [site for (_, site), each in zip(options, known, strict=True) if each.cuda]
    on_cpu = [site for (_, site), each in zip(options, known, strict=True) if not each.cuda]
    if not on_cuda:
        return TensorType(dtype, False, None, includes_default)
    choice = _choice(on_cuda[0], on_cpu[0]) if len(options) == 2 else None
    return TensorType(dtype, None, choice, includes_default)


def default_type(classes: Classes, node: ast.expr, depth: int = 3) -> TensorType | None:
    """The default, where this is a parameter such as `tensor=torch.FloatTensor`, or an attribute that keeps one."""
    if isinstance(node, ast.Attribute) and self_class(node.value):
        stores = _local_values(classes, node)
        return default_type(classes, stores[0], depth - 1) if len(stores) == 1 and stores[0] and depth else None
    bindings = bindings_of(node) if isinstance(node, ast.Name) else []
    default = default_of(bindings[0]) if len(bindings) == 1 and isinstance(bindings[0], ast.arg) else None
    made = tensor_type(classes, default) if default is not None else None
    return made if made and not made.includes_default else None


def named_type(name: str) -> TensorType | None:
    package, _, short = name.rpartition(".")
    if name == "torch.Tensor":
        return TensorType(None, False, None, True)
    if package in ("torch", "torch.cuda") and short in TENSOR_TYPES:
        return TensorType(TENSOR_TYPES[short], package == "torch.cuda")
    return None


def _options(classes: Classes, node: ast.expr, depth: int) -> list[_Option] | None:
    if not depth:
        return None
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [(node.value, node)]
    if isinstance(node, ast.Attribute) and node.attr in TENSOR_TYPES and not self_class(node.value):
        if packages := _options(classes, node.value, depth - 1):
            return [(f"{package}.{node.attr}", site if packages[1:] else node) for package, site in packages]
    values = _local_values(classes, node)
    if not values or None in values:
        origins = classes.names.origins(node)
        if origins and all(isinstance(origin, str) for origin in origins):
            return [(str(origin), node) for origin in origins]
        values = [assigned_value(origin) if isinstance(origin, ast.AST) else None for origin in origins]
    found: list[_Option] = []
    for value in values:
        options = _options(classes, value, depth - 1) if value is not None else None
        if options is None:
            return None
        found += options
    return found or None


def _local_values(classes: Classes, node: ast.expr) -> list[ast.expr | None]:
    """The arms of a conditional, or what a variable or an attribute of `self` was assigned."""
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.Name) and not classes.names.imported(owner_of(node), node.id):
        return [assigned_value(binding) for binding in bindings_of(node)]
    if isinstance(node, ast.Attribute) and (owner := self_class(node.value)):
        return [assigned_value(each) for each in classes.mentions(owner, node.attr) if isinstance(each.ctx, ast.Store)]
    return []


def _choice(cuda: ast.expr, cpu: ast.expr) -> Choice | None:
    above = parent(cuda)
    if isinstance(above, ast.IfExp) and above is parent(cpu):
        return Choice(above.test, above.orelse is cuda)
    first, second = statement_of(cuda), statement_of(cpu)
    for inner, other in ((first, second), (second, first)):
        branch = parent(inner)
        if isinstance(branch, ast.If) and inner in branch.body:
            overrides = other in block_of(branch) and position(other) < position(branch)
            if other in branch.orelse or overrides:
                return Choice(branch.test, inner is second)
    return None
