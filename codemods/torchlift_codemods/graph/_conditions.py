"""Tests that read a tensor's value, and the same tests as tensors."""

from __future__ import annotations

import ast

from torchlift.api import Certainty, Code, Context, Kind, Value, code, last_name, literal, parent, vocabulary
from torchlift_codemods._shared import all_arguments, is_sure, receiver
from torchlift_codemods.graph._syntax import builtin, operation

_READS = vocabulary.REDUCTIONS | vocabulary.PICKING_REDUCTIONS | vocabulary.COMPARISONS | {"item", "allclose", "equal"}
_TELLING = _READS | vocabulary.words("rand randn randint tensor bernoulli dot det where random uniform")
_PASSING_ON = vocabulary.ELEMENTWISE | vocabulary.CONVERTING | {"max", "detach"}
_ORDERINGS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_IS_NONZERO = "$x != 0"
_TORCH_DRAW = code("torch.rand(())")
_RANDOM = ("random.random", "numpy.random.rand", "numpy.random.random", "numpy.random.uniform")
#: Inference gives up on a name with more values than this.
_MAX_BINDINGS = 64


def may_read_tensor(node: ast.expr | None, context: Context, depth: int = 3) -> bool:
    """A cheap look at the surface, which spares most tests any inference."""
    inner: list[ast.expr] = []
    match node:
        case ast.Name() if depth and not context.resolve(node):
            bindings = context.bindings(node)
            if len(bindings) > _MAX_BINDINGS:
                return False
            declared = (getattr(each, "annotation", None) for each in bindings)
            if any(last_name(each) == "Tensor" for each in declared if each):
                return True
            return any(may_read_tensor(each, context, depth - 1) for each in context.definitions(node)[-2:])
        case ast.Call(function, given):
            name = last_name(function)
            if name in _TELLING and not (isinstance(function, ast.Name) and name == "max"):
                return True
            if name in _PASSING_ON:
                inner = [*given, *filter(None, [getattr(function, "value", None)])]
        case ast.Compare(left, operators, others) if all(isinstance(each, _ORDERINGS) for each in operators):
            inner = [] if any(isinstance(literal(each), str | None) for each in others) else [left, *others]
        case ast.BinOp(left, _, right):
            inner = [right] if isinstance(left, ast.BinOp) and not depth else [left, right]
        case ast.BoolOp(_, inner):
            pass
        case ast.UnaryOp(_, operand) | ast.Subscript(operand) | ast.Attribute(operand, "data"):
            inner = [operand]
    return any(may_read_tensor(each, context, depth) for each in inner)


def is_backed(value: Value) -> bool:
    """Whether its kinds rest on more than custom, on every path."""
    return value.certainty > Certainty.ASSUMED and not value.may_be(Kind.UNKNOWN)


def is_tensor(node: ast.expr, context: Context) -> bool:
    """The custom that `forward` takes tensors is not enough: its flags are tested all the time."""
    value = context.value(node)
    if not value.probably(Kind.TENSOR) or value.may_be(Kind.NONE):
        return False
    return is_backed(value) or (may_read_tensor(node, context) and value.rank == 0)


def tensor_behind(node: ast.expr, context: Context) -> ast.expr | None:
    """The tensor that this is, or whose one value this is."""
    inner = receiver(node, "item")
    if inner is None and isinstance(node, ast.Call) and builtin(node, context) in ("float", "bool") and node.args:
        return tensor_behind(node.args[0], context)
    if inner is not None:
        is_other = context.value(inner).may_be(Kind.ARRAY | Kind.NUMBER | Kind.OBJECT) or context.resolve(inner)
        return None if is_other else inner
    return node if is_tensor(node, context) else None


def is_random_draw(node: ast.expr, context: Context) -> bool:
    """One number between 0 and 1, from Python's or NumPy's generator."""
    return isinstance(node, ast.Call) and not node.args and not node.keywords and context.resolve(node.func) in _RANDOM


def same_draw(call: ast.Call, context: Context) -> Code | None:
    """`random.uniform(0, 1)` gives the very number that `random.random()` would, and the compiler can trace it."""
    module = receiver(call, "random")
    return code("$module.uniform(0, 1)", module=module) if module and context.resolve(module) == "random" else None


def with_draw(condition: Code, draw: Code) -> Code:
    """The condition that `as_tensor` gave, with this in place of torch's draw."""
    holes = {name: with_draw(each, draw) if isinstance(each, Code) else each for name, each in condition.holes.items()}
    return draw if condition is _TORCH_DRAW else Code(condition.template, holes)


def reads_tensor(test: ast.expr, context: Context) -> bool:
    """Whether the outcome depends on a tensor's values."""
    match test:
        case ast.BoolOp(_, parts):
            return any(reads_tensor(part, context) for part in parts)
        case ast.UnaryOp(ast.Not(), operand):
            return reads_tensor(operand, context)
    if not may_read_tensor(test, context):
        return False
    if isinstance(test, ast.Compare):
        sides = (test.left, *test.comparators)
        return is_tensor(test, context) or any(tensor_behind(s, context) or _is_tally(s, context) for s in sides)
    is_comparison = isinstance(test, ast.Call) and context.resolve(test.func) in ("torch.equal", "torch.allclose")
    return is_comparison or _quantified(test, context) is not None or tensor_behind(test, context) is not None


def as_tensor(test: ast.expr, context: Context, negated: bool = False) -> Code | None:
    """A boolean tensor with one element. None where some part of the test is not a tensor."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return as_tensor(test.operand, context, not negated)
    found = _positive(test, context)
    if found is None or not negated:
        return found
    if isinstance(test, ast.Compare) and type(test.ops[0]) in (ast.Eq, ast.NotEq) and len(test.ops) == 1:
        return _comparison(test.left, "!=" if isinstance(test.ops[0], ast.Eq) else "==", test.comparators[0], context)
    if found.template == _IS_NONZERO:
        return code("$x == 0", **found.holes)
    return code("$test.logical_not()" if _may_be_bytes(test, context) else "~$test", test=found)


def _may_be_bytes(test: ast.expr, context: Context) -> bool:
    """Whether its tensor may be what `any` or `all` give for uint8. `~` would make that 254 or 255."""
    if isinstance(test, ast.BoolOp):
        return any(_may_be_bytes(each, context) for each in test.values)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _may_be_bytes(test.operand, context)
    if (items := _quantified(test, context)) is not None:
        value = context.value(items)
        return value.dtype in (None, "integer", "uint8") or not is_sure(value)
    tensor = None if isinstance(test, ast.Compare) else tensor_behind(test, context)
    if tensor is None or not _is_truth(tensor, context):
        return False
    value = context.value(tensor)
    is_test = getattr(operation(tensor, context), "name", "") in vocabulary.COMPARISONS
    return not is_test and not (value.dtype == "bool" and is_sure(value))


def is_scalar_test(test: ast.expr, context: Context) -> bool:
    """Whether the test's tensor has no dimension, where one of length 1 would add to the result's."""
    if isinstance(test, ast.BoolOp | ast.Compare | ast.UnaryOp) and not is_tensor(test, context):
        parts = [each for each in ast.iter_child_nodes(test) if isinstance(each, ast.expr)]
        return all(is_scalar_test(part, context) for part in parts)
    tensor = tensor_behind(test, context)
    if isinstance(tensor, ast.Compare):
        return all(is_scalar_test(part, context) for part in (tensor.left, *tensor.comparators))
    return context.value(tensor or test).rank == 0 or not (tensor or _is_tally(test, context))


def _positive(test: ast.expr, context: Context) -> Code | None:
    if isinstance(test, ast.BoolOp):
        parts = [as_tensor(part, context) for part in test.values]
        return _joined(parts, "&" if isinstance(test.op, ast.And) else "|") if context.is_pure(test) else None
    if isinstance(test, ast.Compare):
        sides, signs = [test.left, *test.comparators], [_SIGNS.get(type(each)) for each in test.ops]
        if None in signs or (signs[1:] and not context.is_pure(test)):
            return None
        return _joined(
            [_comparison(a, str(s), b, context) for a, s, b in zip(sides, signs, sides[1:], strict=False)], "&"
        )
    if isinstance(test, ast.Call) and context.resolve(test.func) == "torch.allclose":
        return code("torch.isclose($given).all()", given=all_arguments(test))
    if (items := _quantified(test, context)) is not None:
        return code(f"$items.{builtin(test, context)}()", items=items)
    tensor = tensor_behind(test, context)
    if tensor is None:
        return None
    return code("$x" if _is_truth(tensor, context) else _IS_NONZERO, x=tensor)


def _is_truth(tensor: ast.expr, context: Context) -> bool:
    dtype = context.value(tensor).dtype
    return dtype == "bool" or (dtype != "uint8" and getattr(operation(tensor, context), "name", "") in _BOOLEAN)


_SIGNS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_BOOLEAN = vocabulary.COMPARISONS | {"any", "all"}


def _comparison(left: ast.expr, sign: str, right: ast.expr, context: Context) -> Code | None:
    sides = [_side(left, right, context), _side(right, left, context)]
    return code(f"$a {sign} $b", a=sides[0] or left, b=sides[1] or right) if any(sides) else None


def _side(node: ast.expr, opposite: ast.expr, context: Context) -> ast.expr | Code | None:
    if is_random_draw(node, context):
        return _TORCH_DRAW
    if _is_tally(node, context):
        return code("torch.as_tensor($x)", x=node)
    tensor = tensor_behind(node, context)
    if tensor is None or tensor is node or is_tensor(opposite, context) or fits_every_dtype(opposite):
        return tensor
    # A tensor would round the other side to its own dtype, where the number was compared as a double.
    is_wide = context.value(tensor).dtype == "int64" and context.value(opposite).is_int
    return tensor if is_wide else code("$x.double()", x=tensor)


def fits_every_dtype(node: ast.expr) -> bool:
    """A constant that int8, uint8 and bfloat16 all compare with exactly."""
    number = literal(node)
    return isinstance(number, int | float) and 0 <= number < 128 and number * 2 == int(number * 2)


def _is_tally(node: ast.expr, context: Context) -> bool:
    """A variable that starts as a number, and has tensors added to it."""
    if not isinstance(node, ast.Name) or context.value(node).kinds is not Kind.TENSOR | Kind.NUMBER:
        return False
    return any(isinstance(parent(each), ast.AugAssign) for each in context.bindings(node))


def _joined(parts: list[Code | None], sign: str) -> Code | None:
    holes = {f"part{index}": part for index, part in enumerate(parts) if part is not None}
    if len(holes) != len(parts):
        return None
    return code(f" {sign} ".join(f"${name}" for name in holes), **holes) if parts[1:] else parts[0]


def _quantified(test: ast.expr, context: Context) -> ast.expr | None:
    """The tensor of the builtin `any(t)` or `all(t)`."""
    if isinstance(test, ast.Call) and builtin(test, context) in ("any", "all") and len(test.args) == 1:
        return test.args[0] if is_tensor(test.args[0], context) else None
    return None
