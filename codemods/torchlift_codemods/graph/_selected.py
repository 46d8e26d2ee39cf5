"""Expressions that are computed element by element from selections by one mask, such as `(x[m] - y[m]).abs()`."""

from __future__ import annotations

import ast
import math
from dataclasses import dataclass, field

from torchlift.api import (
    Change,
    Code,
    Context,
    Kind,
    code,
    is_unpacking,
    last_name,
    literal,
    replace,
    same_tree,
    vocabulary,
)
from torchlift_codemods._selection import is_full_mask
from torchlift_codemods._shared import is_sure
from torchlift_codemods._shared import operands as call_operands
from torchlift_codemods.graph._arms import is_number
from torchlift_codemods.graph._gradients import carries_gradient, singular_operands
from torchlift_codemods.graph._shapes import shape_roots
from torchlift_codemods.graph._syntax import operation

_POINTWISE = vocabulary.POINTWISE.union(vocabulary.CASTS, ["detach"])


@dataclass
class Selected:
    context: Context
    #: Each selection, and the tensor that it selects from.
    tensors: dict[ast.expr, ast.expr] = field(default_factory=dict)
    masks: list[ast.expr] = field(default_factory=list)
    #: The expression, and those assigned to variables on the way to it.
    parts: list[ast.expr] = field(default_factory=list)
    scalars: list[ast.expr] = field(default_factory=list)
    _names: list[ast.Name] = field(default_factory=list)

    def read(self, *nodes: ast.expr) -> bool:
        """False unless these are such expressions, and nothing else reads the variables on the way."""
        self.parts += nodes
        if not all(map(self._follow, nodes)) or not self.masks:
            return False
        context, mask = self.context, self.masks[0]
        if not all(same_tree(each, mask) and context.is_same_at(each, nodes[0]) for each in self.masks):
            return False
        readers = (context.readers(context.definition(name) or name) for name in self._names)
        if not all(each is not None and set(each) <= set(self._names) for each in readers):
            return False
        # What is masked out could send a NaN into the gradient of an operand that all elements share.
        return not (self.is_singular and any(carries_gradient(each, context) for each in self.scalars))

    @property
    def is_singular(self) -> bool:
        return any(True for part in self.parts for _ in singular_operands(part, self.context))

    @property
    def is_bare(self) -> bool:
        """Nothing is computed from the selection, though variables may hold it."""
        return all(part in self.tensors or part in self._names for part in self.parts)

    @property
    def is_linear(self) -> bool:
        """Sums and constant multiples: their backward pass reads no value, masked out or not."""
        pending = list(self.parts)
        for node in pending:
            if isinstance(node, ast.BinOp) and (
                isinstance(node.op, ast.Add | ast.Sub)
                or (isinstance(node.op, ast.Mult | ast.Div) and is_harmless_factor(node.right))
            ):
                pending += [node.left, node.right]
            elif (
                node not in self.tensors
                and not is_number(node)
                and not isinstance(getattr(node, "ctx", None), ast.Store)
            ):
                return False
        return True

    def mask(self, is_counted: bool) -> tuple[ast.expr | Code, list[Change]] | None:
        """The mask as `torch.where` needs it. `x[m]` lines it up with the leading dimensions, not the trailing ones."""
        context, (node, tensor), mask = self.context, next(iter(self.tensors.items())), self.masks[0]
        if self._is_full(node, tensor) and (
            not is_counted or isinstance(node, ast.Subscript) or self._is_as_large(tensor)
        ):
            return context.named(mask, "mask", "selected") if len(self.parts) <= 2 and not self._names else (mask, [])
        if not isinstance(tensor, ast.Name | ast.Attribute) or self._names:
            return None
        is_leading = isinstance(node, ast.Subscript)
        aligned = "$m.reshape($m.shape + (1,) * ($x.dim() - $m.dim()))" if is_leading else "$m"
        named = context.named(mask, "mask", "selected", always=True)
        if named is None or not isinstance(named[0], Code):
            return None
        value = code(f"{aligned}.expand_as($x)" if is_counted else aligned, m=mask, x=tensor)
        return named[0], [Change(named[1][0].nodes, code(named[1][0].code.template, value=value), inserts=True)]

    def unselected(self, mask: ast.expr | Code, is_divisor: bool = False) -> list[Change]:
        """What is masked out may be NaN or infinite, so it is replaced before anything is computed from it."""
        filler = 1 if is_divisor or self.is_singular else 0
        return [replace(node, f"torch.where($m, $x, {filler})", m=mask, x=x) for node, x in self.tensors.items()]

    def _is_full(self, node: ast.expr, tensor: ast.expr) -> bool:
        if not isinstance(node, ast.Subscript) or is_full_mask(node, self.context):
            return True
        own = shape_roots(self.masks[0], self.context)
        return any(own & shape_roots(each, self.context) for each in self.tensors.values()) or self._is_flat(tensor)

    def _is_as_large(self, tensor: ast.expr) -> bool:
        """`masked_select` broadcasts its mask."""
        return bool(shape_roots(self.masks[0], self.context) & shape_roots(tensor, self.context))

    def _is_flat(self, tensor: ast.expr) -> bool:
        value = self.context.value(tensor)
        return value.rank == 1 and is_sure(value)

    def _follow(self, node: ast.expr) -> bool:
        context = self.context
        if found := selection(node, context):
            self.tensors[node] = found[0]
            self.masks.append(found[1])
            return True
        if not has_selection(node, context):
            self.scalars.append(node)
            return not shape_roots(node, context)
        if isinstance(node, ast.Name) and (defined := context.definition(node)):
            self._names.append(node)
            self.parts.append(defined)
            return context.is_local(node) and self._follow(defined)
        operands = _pointwise_operands(node, context)
        return operands is not None and all(map(self._follow, operands))


def is_harmless_factor(node: ast.expr) -> bool:
    """Whether a gradient of zero stays zero when it is multiplied or divided by this."""
    return is_number(node) and 0 < abs(literal(node)) < math.inf


def selection(node: ast.expr, context: Context) -> tuple[ast.expr, ast.expr] | None:
    """The tensor and the mask of `x[m]` or `x.masked_select(m)`."""
    if isinstance(node, ast.Subscript) and isinstance(
        node.slice, ast.Name | ast.Compare | ast.UnaryOp | ast.BinOp | ast.Call
    ):
        mask, base = context.value(node.slice), context.value(node.value)
        is_mask = mask.dtype == "bool" and not mask.may_be(Kind.ARRAY | Kind.NUMBER)
        return (node.value, node.slice) if is_mask and (base.probably(Kind.TENSOR) or mask.is_tensor) else None
    if not isinstance(node, ast.Call) or last_name(node.func) != "masked_select" or is_unpacking(node):
        return None
    # Only a tensor has this method, also where it is taken from a batch that holds lists too.
    given = call_operands(node, context) if context.resolve(node.func) in (None, "torch.masked_select") else []
    return (given[0], given[1]) if len(given) == 2 and not node.keywords else None


def has_selection(node: ast.expr, context: Context, depth: int = 2) -> bool:
    """From the surface alone, since this is asked of every sum."""
    if isinstance(node, ast.Subscript):
        index = node.slice
        is_plain = isinstance(index, ast.Constant | ast.Slice | ast.Tuple) or last_name(node.value) in ("shape", "size")
        return not is_plain and not _is_counter(index, context)
    if isinstance(node, ast.Name):
        defined = context.definition(node) if depth else None
        return defined is not None and has_selection(defined, context, depth - 1)
    if isinstance(node, ast.Call):
        name = last_name(node.func)
        operands = [*node.args, *filter(None, [getattr(node.func, "value", None)])] if name in _POINTWISE else []
        return name == "masked_select" or any(has_selection(each, context, depth) for each in operands)
    while isinstance(node, ast.BinOp) and not has_selection(node.right, context, depth):
        node = node.left
        if not isinstance(node, ast.BinOp):
            return has_selection(node, context, depth)
    return isinstance(node, ast.BinOp) or (
        isinstance(node, ast.UnaryOp) and has_selection(node.operand, context, depth)
    )


def _is_counter(index: ast.expr, context: Context) -> bool:
    """A loop's variable, or a negative number."""
    if isinstance(index, ast.UnaryOp):
        return isinstance(index.op, ast.USub)
    if not isinstance(index, ast.Name):
        return False
    bindings = context.bindings(index)
    return bool(bindings) and all(isinstance(each, ast.Name) for each in bindings) and not context.definitions(index)


def _pointwise_operands(node: ast.expr, context: Context) -> list[ast.expr] | None:
    match node:
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult | ast.FloorDiv | ast.Mod):
            return [left, right]
        case ast.UnaryOp(ast.USub(), operand):
            return [operand]
    found = operation(node, context)
    return found.operands if found and found.name in _POINTWISE else None
