"""A branch between a scalar and a constant. Compiled, the scalar is always worked out, and `torch.where` picks."""

from __future__ import annotations

import ast

from torchlift.api import Change, Code, Context, Kind, code, find, frames, literal, move_before, replace, vocabulary
from torchlift_codemods.graph._arms import Arms, arms_of, is_number, is_read_later
from torchlift_codemods.graph._messages import is_message
from torchlift_codemods.graph._shapes import shape_roots
from torchlift_codemods.graph._syntax import operation
from torchlift_codemods.graph._where import Selection, Unfit

_KEEP_THE_VALUE = (*vocabulary.CASTS, "to", "cuda", "cpu", "type_as", "requires_grad_", "squeeze")
_FILLED = {"zeros": 0, "new_zeros": 0, "ones": 1, "new_ones": 1}


def with_fallback(branch: ast.If, condition: Code, name: str, context: Context) -> list[Change] | None:
    """Eager runs take one arm as before, so they keep the constant's type, its shape and its lack of a gradient."""
    arms = arms_of(branch)
    if arms is None or context.named(branch.test, name, always=True) is None:
        return None
    for is_chosen, work, other in ((True, arms.chosen, arms.other), (False, arms.other, arms.chosen)):
        result = _result(work, arms, context)
        constant = _constant_instead(work[-1], other, context) if result else None
        if result is None or constant is None:
            continue
        if constant != int(constant) and not context.value(result).is_floating:
            return None
        selection = Selection(branch.test, context, code(name))
        loop = next((each for each in frames(branch) if isinstance(each, ast.For)), None)
        values = [each.value for each in work[:-1] if isinstance(each, ast.Assign)]
        try:
            selection.always_compute([*values, result], is_chosen, loop)
        except Unfit:
            return None
        # An integer leaves the dtype of the other operand as it is.
        text = repr(int(constant) if constant == int(constant) else constant)
        test = "torch.compiler.is_compiling() or" if is_chosen else "not torch.compiler.is_compiling() and"
        return [
            move_before(branch, f"{name} = $test", test=condition),
            replace(branch.test, f"{test} {name}"),
            *selection.inner,
            replace(result, f"torch.where({name}, {f'$x, {text}' if is_chosen else f'{text}, $x'})", x=result),
        ]
    return None


def _result(work: list[ast.stmt], arms: Arms, context: Context) -> ast.expr | None:
    """The scalar that the arm ends with, where all before it only sets temporaries."""
    if not work or not isinstance(last := work[-1], ast.Assign | ast.Return) or last.value is None:
        return None
    for step in work[:-1]:
        target = step.targets[0] if isinstance(step, ast.Assign) else None
        if not isinstance(target, ast.Name) or is_read_later(target, arms, context):
            return None
    is_scalar = context.value(last.value).probably(Kind.TENSOR) and not shape_roots(last.value, context)
    return last.value if is_scalar and _constant(last.value, context) is None else None


def _constant_instead(last: ast.stmt, other: list[ast.stmt], context: Context) -> float | None:
    """What stands in the scalar's place after the other arm, which may also show a message."""
    steps = [each for each in other if not _changes_nothing(each, context)]
    match last, steps:
        case ast.Return(), [ast.Return(ast.expr() as value)]:
            return _constant(value, context)
        case ast.Assign([ast.Name() | ast.Attribute() as target]), [ast.Assign([same], value)]:
            return _constant(value, context) if ast.unparse(target) == ast.unparse(same) else None
        case ast.Assign([ast.Name() as target]), []:
            before = context.value_before(target)
            earlier = context.definition(before) if before else None
            return _constant(earlier, context) if earlier and is_number(earlier) else None
    return None


def _changes_nothing(statement: ast.stmt, context: Context) -> bool:
    if not isinstance(statement, ast.Expr):
        return False
    inner = list(find(statement, ast.Call))[1:]
    is_plain_message = is_message(statement, context) and all(map(context.is_pure, inner))
    return is_plain_message or isinstance(statement.value, ast.Constant)


def _constant(node: ast.expr, context: Context) -> float | None:
    """The value of a number, or of a new tensor with one element."""
    if is_number(node):
        return float(literal(node)) if abs(literal(node)) < 2**11 else None  # beyond that, a half is not exact
    found = operation(node, context)
    if found is None:
        return None
    if found.name in _KEEP_THE_VALUE:
        inner = _constant(found.first, context)
        return inner if inner is not None and inner.is_integer() else None
    given = found.rest if found.name.startswith("new_") else [found.first, *found.rest]
    items = getattr(given[0], "elts", given) if len(given) == 1 else given
    if found.name in _FILLED:
        return float(_FILLED[found.name]) if all(literal(each) == 1 for each in items) else None
    is_single = found.name in ("tensor", "new_tensor") and len(items) == 1 and is_number(items[0])
    return _constant(items[0], context) if is_single else None
