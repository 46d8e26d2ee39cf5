"""Finds the statements that work out an array or a list on the host, for a tensor to be made from it."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torchlift.api import (
    Context,
    Kind,
    Role,
    ancestors,
    block_of,
    contains,
    dotted,
    find,
    function_of,
    last_name,
    parent,
    statement_of,
    vocabulary,
    within_statement,
)

#: The compiler cannot follow a call into these. What they give depends on their arguments alone.
_FOREIGN = (
    *(f"scipy.{each}." for each in ("ndimage", "special", "spatial", "signal", "linalg", "fft", "interpolate")),
    *("skimage.measure.", "skimage.morphology.", "cv2."),
)
_TRACED = ("numpy.", "math.", "itertools.", "torch.from_numpy")
#: Parts of the names of those of their functions that draw, or that read or write outside the program.
_WITH_EFFECTS = vocabulary.words(
    "rand load save file memmap genfromtxt seterr imread imwrite imshow waitKey Video Window "
    "kmeans findHomography findFundamental estimateAffine ransac Ransac grabCut"
)
_BUILTINS = vocabulary.words(
    "abs all any bool dict divmod enumerate float int len list max min pow range reversed round set sorted sum "
    "tuple zip"
)
_READS_VALUES = ("numpy", "tolist")
_CHOOSING = (ast.For, ast.While, ast.If, ast.IfExp, ast.comprehension)
_PLAIN = (ast.Assign, ast.AugAssign, ast.Expr, ast.For, ast.While, ast.If, ast.Break, ast.Continue, ast.Pass)
_LONGEST, _DEEPEST = 24, 3


@dataclass(frozen=True)
class HostCode:
    #: The run of statements just before the tensor is made.
    statements: list[ast.stmt]
    #: The reads of each tensor or number that comes from outside, by its text.
    inputs: dict[str, list[ast.expr]]


def host_code(made: ast.Call, context: Context) -> HostCode | None:
    """The fewest statements that need only tensors and numbers, if they cannot be traced and can be moved."""
    last = statement_of(made)
    is_always_made = not any(isinstance(each, (ast.BoolOp, ast.Lambda, *_CHOOSING)) for each in within_statement(made))
    if not isinstance(last, ast.Assign | ast.Return) or not is_always_made or _follows_effects(made, context):
        return None
    if any(isinstance(each, ast.For | ast.While) for each in ancestors(last)):  # variables outlast a round
        return None
    earlier = block_of(last)[: block_of(last).index(last)]
    for count in range(min(len(earlier), _LONGEST) + 1):
        statements = earlier[len(earlier) - count :]
        parts: list[ast.AST] = [*statements, made.args[0]]
        if not all(_is_self_contained(each, context) for each in parts):
            return None
        inputs = _inputs(parts, context)
        if inputs is not None and not _is_read_later(parts, context):
            is_worth_it = _is_untraceable(parts, context) and not _writes_to(inputs, parts, context)
            return HostCode(statements, inputs) if is_worth_it else None
    return None


def _follows_effects(made: ast.Call, context: Context) -> bool:
    """The moved statements would run after whatever its own statement evaluates first."""
    calls = (each for each in find(statement_of(made), ast.Call) if not contains(each, made))
    return any(not contains(made, each) and not context.is_pure(each) for each in calls)


def _is_within(parts: list[ast.AST], node: ast.AST) -> bool:
    return any(contains(part, node) for part in parts)


def _inputs(parts: list[ast.AST], context: Context) -> dict[str, list[ast.expr]] | None:
    """None if it reads a local that an operator cannot be given."""
    inputs: dict[str, list[ast.expr]] = {}
    for name in (each for part in parts for each in find(part, ast.Name) if _is_read(each)):
        outside = [each for each in context.bindings(name) if not _is_within(parts, each)]
        if not any(function_of(each) or isinstance(each, ast.arg) for each in outside):
            continue
        given: ast.expr = name
        while not _can_be_passed(given, context) and isinstance(above := parent(given), ast.Attribute):
            given = above
        if not _can_be_passed(given, context) or (given is not name and not _is_receiver(name, context)):
            return None
        inputs.setdefault(dotted(given) or "", []).append(given)
    return inputs


def _is_read(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Load) or isinstance(parent(name), ast.AugAssign)


def _is_receiver(name: ast.Name, context: Context) -> bool:
    return context.value(name).may_be(Kind.MODULE)


def _can_be_passed(node: ast.expr, context: Context) -> bool:
    value = context.value(node)
    return isinstance(getattr(node, "ctx", None), ast.Load) and (value.is_tensor or value.only(Kind.NUMBER))


def _is_read_later(parts: list[ast.AST], context: Context) -> bool:
    stored = (each for part in parts for each in find(part, ast.Name) if not isinstance(each.ctx, ast.Load))
    return any(not _is_within(parts, read) for each in stored for read in context.readers(each) or ())


def _writes_to(inputs: dict[str, list[ast.expr]], parts: list[ast.AST], context: Context) -> bool:
    uses = (use for reads in inputs.values() for each in reads for use in context.uses(each))
    return any(use.role in (Role.WRITE, Role.ALTER) and _is_within(parts, use.node) for use in uses)


def _is_untraceable(parts: list[ast.AST], context: Context) -> bool:
    calls = [call for part in parts for call in find(part, ast.Call)]
    if not any(last_name(call.func) in _READS_VALUES for call in calls):
        return False
    callees = list(filter(None, map(context.callee, calls)))
    calls += [call for callee in callees for call in find(callee, ast.Call)]
    is_foreign = any((context.resolve(call.func) or "").startswith(_FOREIGN) for call in calls)
    return is_foreign or any(isinstance(each, _CHOOSING) for part in (*parts, *callees) for each in ast.walk(part))


def _is_self_contained(node: ast.AST, context: Context, depth: int = _DEEPEST) -> bool:
    """The compiler may drop a call of an operator, or make one of two, so it must do nothing but give its result."""
    allowed = (*_PLAIN, ast.Return, ast.Assert) if depth < _DEEPEST else _PLAIN
    for each in ast.walk(node):
        if isinstance(each, ast.stmt) and not isinstance(each, allowed):
            return False
        if isinstance(each, ast.Yield | ast.YieldFrom | ast.Await | ast.NamedExpr):
            return False
        if isinstance(each, ast.Break | ast.Continue) and not _has_loop_within(node, each):
            return False
        if isinstance(each, ast.Attribute | ast.Subscript) and not isinstance(each.ctx, ast.Load):
            if isinstance(each, ast.Attribute) or not _is_own(each, context):
                return False
        if isinstance(each, ast.Call) and not _is_plain_call(each, context, depth):
            return False
    return True


def _has_loop_within(node: ast.AST, jump: ast.AST) -> bool:
    loops = (each for each in ast.walk(node) if isinstance(each, ast.For | ast.While))
    return any(contains(statement, jump) for loop in loops for statement in loop.body)


def _is_own(node: ast.expr, context: Context) -> bool:
    """Whether it is a part of a local, and not of a global or of the module."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return context.is_local(node)


def _is_plain_call(call: ast.Call, context: Context, depth: int) -> bool:
    if name := context.resolve(call.func):
        is_known = name.startswith((*_FOREIGN, *_TRACED)) or name.removeprefix("builtins.") in _BUILTINS
        return is_known and not any(word in name for word in _WITH_EFFECTS)
    if callee := context.callee(call):
        is_plain = isinstance(parent(callee), ast.Module) and not callee.decorator_list and depth > 0
        return is_plain and all(_is_self_contained(each, context, depth - 1) for each in callee.body)
    if not isinstance(call.func, ast.Attribute):
        return False
    if call.func.attr in ("append", "extend", "insert", "sort", "fill"):
        return _is_own(call.func.value, context)
    return call.func.attr in (vocabulary.TENSOR_METHODS | vocabulary.ARRAY_METHODS) - vocabulary.RANDOM - {"backward"}
