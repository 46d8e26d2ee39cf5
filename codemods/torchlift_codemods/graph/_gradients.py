"""What an arm does to gradients when it runs although it is not chosen. It is sent zeros, and 0 * inf is NaN."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from torchlift.api import Change, Code, Context, Kind, find, last_name, literal, parent, replace, vocabulary
from torchlift_codemods.graph._arms import is_number
from torchlift_codemods.graph._shapes import identity
from torchlift_codemods.graph._syntax import operation

#: Their backward pass needs no operand.
_SAVING_NOTHING = vocabulary.words("sum mean neg clone add sub size dim numel zeros_like ones_like new_zeros new_ones")


def singular_operands(root: ast.AST, context: Context) -> Iterator[tuple[ast.expr, str]]:
    """The operands at which a value or a derivative may not be finite, each with a value at which both are."""
    for node in ast.walk(root):
        for operand, harmless in _singular(node, context):
            if context.value(operand).may_be(Kind.TENSOR | Kind.BATCH):
                yield operand, harmless


def _singular(node: ast.AST, context: Context) -> list[tuple[ast.expr, str]]:
    match node:
        case ast.BinOp(_, ast.Div() | ast.FloorDiv() | ast.Mod(), divisor):
            return [(divisor, "1")]
        case ast.BinOp(base, ast.Pow(), exponent):
            return _power(base, exponent)
    found = operation(node, context)
    if found is None:
        return []
    if found.name == "pow" and found.rest:
        return _power(found.first, found.rest[0])
    pairs = zip([found.first, *found.rest], vocabulary.HARMLESS_OPERANDS.get(found.name, ()), strict=False)
    return [(operand, harmless) for operand, harmless in pairs if harmless is not None]


def _power(base: ast.expr, exponent: ast.expr) -> list[tuple[ast.expr, str]]:
    power = literal(exponent)
    if isinstance(power, int | float) and power >= 1 and power == int(power):
        return []
    return [(base, "1"), (exponent, "1")]


def is_exposed(operand: ast.expr, context: Context) -> bool:
    """Whether nothing, such as an epsilon or a clamp, keeps the operand off its singular point."""
    if isinstance(operand, ast.BinOp) and isinstance(operand.op, ast.Add):
        return not any(context.value(each).probably(Kind.NUMBER) for each in (operand.left, operand.right))
    return last_name(getattr(operand, "func", operand)) not in ("clamp", "clamp_min", "clip", "where")


def guarded(operand: ast.expr, harmless: str, test: Code, is_chosen: bool) -> Change:
    """Has the operand be harmless wherever its arm is not taken."""
    arms = f"$x, {harmless}" if is_chosen else f"{harmless}, $x"
    return replace(operand, f"torch.where($test, {arms})", test=test, x=operand)


def saved_variables(root: ast.expr, context: Context) -> Iterator[ast.Name]:
    """The variables whose values its backward pass may need."""
    for name in find(root, ast.Name):
        if context.value(name).may_be(Kind.TENSOR) and _may_be_saved(name, root, context):
            yield name


def _may_be_saved(node: ast.AST, root: ast.expr, context: Context) -> bool:
    above = parent(node)
    if node is root or not isinstance(above, ast.expr):
        return node is not root
    if isinstance(above, ast.Attribute | ast.Subscript):
        return _may_be_saved(above, root, context)
    if not carries_gradient(above, context) or isinstance(above, ast.UnaryOp | ast.Tuple):
        return False
    if isinstance(above, ast.BinOp):
        is_scaled = isinstance(above.op, ast.Mult) and is_number(above.left)
        is_scaled |= isinstance(above.op, ast.Mult | ast.Div) and is_number(above.right)
        return not is_scaled and not isinstance(above.op, ast.Add | ast.Sub)
    found = operation(above, context)
    if found is not None and found.name in vocabulary.ALIASING:
        return _may_be_saved(above, root, context)
    return found is None or found.name not in _SAVING_NOTHING


def may_overflow_backward(root: ast.expr, context: Context) -> bool:
    """Whether its backward pass multiplies by a product of tensors, which as a half is infinite from 256 * 256 on."""
    for node in find(root, ast.BinOp):
        if isinstance(node.op, ast.Pow):
            power = literal(node.right)
            if isinstance(power, int | float) and power >= 3 and carries_gradient(node.left, context):
                return True
        elif isinstance(node.op, ast.Mult):
            for factor, other in ((node.left, node.right), (node.right, node.left)):
                if _is_product(factor, context) and carries_gradient(other, context):
                    return True
    return False


def _is_product(node: ast.expr, context: Context) -> bool:
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Mult | ast.Pow):
        return False
    factors = [node.left] if isinstance(node.op, ast.Pow) else [node.left, node.right]
    return all(value.may_be(Kind.TENSOR) and not value.is_discrete for value in map(context.value, factors))


def carries_gradient(node: ast.expr, context: Context) -> bool:
    value = context.value(node)
    return value.grad and value.may_be(Kind.TENSOR | Kind.BATCH | Kind.UNKNOWN)


def gradient_sources(expressions: Iterable[ast.expr], context: Context) -> dict[str, ast.expr]:
    """The variables and attributes that a gradient flows back to, by their text."""
    found: dict[str, ast.expr] = {}
    pending = list(expressions)
    for node in pending:
        called = operation(node, context)
        if not carries_gradient(node, context) and not isinstance(node, ast.Tuple | ast.List):
            continue
        if isinstance(node, ast.Name | ast.Attribute):
            if isinstance(node, ast.Name) or context.value(node).may_be(Kind.TENSOR):
                found.setdefault(ast.unparse(node), node)
        elif called is not None:
            pending += called.operands
        else:
            pending += [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    return found


def upstream(names: dict[str, ast.expr], shared: set[str], context: Context) -> Iterator[ast.expr]:
    """The expressions behind these variables, as far back as those that the other arm reads too."""
    pending, seen = list(names.values()), set(names.values())
    for node in pending:
        if ast.unparse(node) in shared:
            continue
        if not isinstance(node, ast.Name):
            yield node
            continue
        for defined in context.definitions(node):
            yield defined
            fresh = [each for each in gradient_sources([defined], context).values() if each not in seen]
            seen.update(fresh)
            pending += fresh


def unshared_sources(own: list[ast.expr], other: list[ast.expr], context: Context) -> list[ast.expr]:
    """The arguments and attributes that get a gradient through `own`, and none through `other`."""
    reached = {identity(each, context) for each, _ in _all_sources(other, set(), context)}
    return [each for each, is_last in _all_sources(own, reached, context) if is_last]


def _all_sources(roots: list[ast.expr], ends: set[str], context: Context) -> Iterator[tuple[ast.expr, bool]]:
    """Each variable that a gradient flows back through, short of `ends`, and whether the trail stops at it."""
    pending, seen = list(gradient_sources(roots, context).values()), set(ends)
    for node in pending:
        if identity(node, context) in seen:
            continue
        seen.add(identity(node, context))
        if not isinstance(node, ast.Name):
            yield node, True
            continue
        definitions = context.definitions(node)
        yield node, len(definitions) < len(context.bindings(node)) or not context.is_local(node)
        pending += gradient_sources(definitions, context).values()


def involves_parameters(node: ast.expr, context: Context) -> bool:
    """Whether it is a module's tensor, or calls something that may hold one."""
    if isinstance(node, ast.Attribute):
        return carries_gradient(node, context)
    calls = (each for each in find(node, ast.Call) if not context.resolve(each.func))
    return any(operation(call, context) is None and last_name(call.func) != "size" for call in calls)
