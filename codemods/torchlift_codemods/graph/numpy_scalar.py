import ast
from collections.abc import Iterable

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Severity,
    call_taking,
    last_name,
    method_call,
    parent,
    replace,
    rule,
)
from torchlift_codemods._shared import MAX_READERS, receiver
from torchlift_codemods.graph._conditions import is_backed
from torchlift_codemods.graph._syntax import builtin, graph_fix, is_scripted

_IN_MATH = ("ceil", "floor", "sqrt", "log", "log2", "log10", "exp")


@rule(ast.Call, named=["prod", "product", "finfo", "unique", *_IN_MATH], cost=Cost.HIGH)
def graph_numpy_scalar(call: ast.Call, context: Context) -> Finding | None:
    """The compiler traces NumPy's scalars as tensors, so a size or a test made from one depends on data.

    Before:
        def flat(x: torch.Tensor):
            return x.view(-1, int(np.prod(x.shape[1:])))
    After (safe):
        def flat(x: torch.Tensor):
            return x.view(-1, math.prod(x.shape[1:]))

    Before:
        def half(x: torch.Tensor):
            rows = np.ceil(x.size(0) / 2)
            if rows > 1:
                x = x.tanh()
            return x[: int(rows)]
    After (unsafe):
        def half(x: torch.Tensor):
            rows = float(math.ceil(x.size(0) / 2))
            if rows > 1:
                x = x.tanh()
            return x[: int(rows)]

    Leaves alone:
        def scaled(x: torch.Tensor):
            return x.tanh() / np.sqrt(x.size(-1))
    """
    name = (context.resolve(call.func) or "").removeprefix("numpy.")
    if "." in name or not name or len(call.args) != 1 or call.keywords or is_scripted(call):
        return None
    if name == "unique":
        return _distinct_axes(call, context)
    taker, given = call_taking(call), call.args[0]
    whole = taker[0] if taker and builtin(taker[0], context) == "int" else None
    if not (name == "finfo" or whole or _steers([call], context)) or not context.may_be_compiled(call):
        return None
    message = f"`np.{name}` is traced as a tensor, which breaks the graph where a plain number is needed"
    if name == "finfo":
        change = _limits(call)
        fix = Fix([change]) if change else None
        return Finding("`np.finfo` of a tensor's dtype breaks the graph", Severity.GRAPH_BREAK, fix) if fix else None
    is_product = name in ("prod", "product")
    if not whole and context.value(given).probably(Kind.SIZE if is_product else Kind.NUMBER):
        if _gets_away(call, context):
            return Finding(f"{message}; use `math`, if a Python number will do for its users", Severity.GRAPH_BREAK)
    if is_product:
        if not context.value(given).only(Kind.SIZE):
            return None
        changes = [replace(whole or call, "math.prod($sizes)", sizes=given)]
        fix = Fix(changes) if whole else graph_fix(changes, "the product is a Python int")
        return Finding(message, Severity.GRAPH_BREAK, fix)
    value = context.value(given)
    # Only one number can be made an `int`, and `math` takes that in any form.
    is_one_number = whole is not None and not (value.may_be(Kind.TENSOR | Kind.ARRAY) and is_backed(value))
    if name not in _IN_MATH or not (value.probably(Kind.NUMBER) or is_one_number):
        return None
    is_rounded = name in ("ceil", "floor")
    template = f"float(math.{name}($x))" if is_rounded and not whole else f"math.{name}($x)"
    change = replace(whole if whole and is_rounded else call, template, x=given)
    if whole and is_rounded:  # the same integer, so no compiler need show that it is worth having
        return Finding(
            message, Severity.GRAPH_BREAK, Fix([change], FixClass.UNSAFE, "takes its argument to be a number")
        )
    note = "the result is a Python number, and an argument outside the domain raises where it gave NaN"
    return Finding(message, Severity.GRAPH_BREAK, graph_fix([change], note))


def _distinct_axes(call: ast.Call, context: Context) -> Finding | None:
    """`np.unique(axes).astype(int)` of Python's own numbers, which are then only looped over."""
    cast, given = method_call(call), call.args[0]
    if cast is None or cast[0] != "astype" or [last_name(each) for each in cast[1].args] != ["int"]:
        return None
    if not context.value(given).probably(Kind.SEQUENCE | Kind.SIZE) and context.value(given).kinds is not Kind.UNKNOWN:
        return None
    readers = context.readers(cast[1]) or []
    if not readers or not all(_is_looped_over(each, context) for each in readers) or not context.may_be_compiled(call):
        return None
    fix = graph_fix([replace(cast[1], "sorted({int(each) for each in $given})", given=given)], "takes a flat sequence")
    return Finding("`np.unique` is traced as a tensor, so a loop over it depends on data", Severity.GRAPH_BREAK, fix)


def _is_looped_over(node: ast.AST, context: Context) -> bool:
    above = parent(node)
    if above is not None and builtin(above, context) in ("sorted", "reversed", "list", "tuple"):
        return True
    return isinstance(above, ast.For | ast.comprehension) and above.iter is node


def _steers(numbers: Iterable[ast.expr], context: Context, depth: int = 3) -> bool:
    """Whether one of the numbers goes on to a test, a count or a size."""
    later: set[ast.expr] = set()
    for node in numbers:
        while isinstance(above := parent(node), ast.BinOp | ast.UnaryOp):
            node = above
        if isinstance(above, ast.Compare) and isinstance(parent(above), ast.If | ast.While | ast.IfExp | ast.BoolOp):
            return True
        taker = call_taking(above if isinstance(above, ast.Tuple | ast.List) else node)
        if taker and last_name(taker[0].func) in ("int", "range", "view", "reshape", "zeros", "ones", "expand"):
            return True
        if depth and not taker:
            later.update(each for each in context.readers(node, MAX_READERS) or () if each is not node)
    return bool(later) and _steers(later, context, depth - 1)


def _gets_away(node: ast.expr, context: Context) -> bool:
    """Whether the number is returned, or asked for an attribute such as `astype`, which Python's numbers lack."""
    pending = [node]
    for current in pending:
        for above in map(parent, context.readers(current) or ()):
            if isinstance(above, ast.Return | ast.Attribute):
                return True
            is_number = isinstance(above, ast.BinOp) and context.value(above).only(Kind.NUMBER)
            is_held = isinstance(above, ast.Tuple | ast.List | ast.Dict)
            if isinstance(above, ast.expr) and (is_number or is_held) and above not in pending:
                pending.append(above)
    return False


def _limits(call: ast.Call) -> Change | None:
    """`np.finfo(torch.tensor(0, dtype=d).numpy().dtype).min`, as code from before `torch.finfo` has it."""
    made = receiver(getattr(call.args[0], "value", call), "numpy") if last_name(call.args[0]) == "dtype" else None
    limit = parent(call)
    if made is None or not isinstance(limit, ast.Attribute) or limit.attr not in ("min", "max", "eps", "tiny"):
        return None
    outer = parent(limit)
    if not isinstance(outer, ast.Call) or last_name(outer.func) != "float":
        return None
    match made:
        case ast.Call(ast.Attribute(_, "tensor"), [ast.Constant()], [ast.keyword("dtype", dtype)]):
            return replace(outer, f"torch.finfo($dtype).{limit.attr}", dtype=dtype)
    return None
