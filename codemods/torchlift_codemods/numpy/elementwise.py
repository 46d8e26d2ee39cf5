import ast

from torchlift.api import (
    Certainty,
    Code,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Severity,
    code,
    literal,
    method_call,
    parent,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods._shared import all_arguments, fix_by_evidence, guess, is_in_forward, is_sure
from torchlift_codemods.graph._shapes import may_mix_layouts
from torchlift_codemods.masks._uses import final_readers, mask_taker
from torchlift_codemods.numpy._elementwise import RENAMED, Agreement, agreement, clipped, elementwise, tensor_operand
from torchlift_codemods.numpy._operands import (
    Operand,
    is_dispatched,
    is_mixed,
    is_ready_for_numpy,
    is_tensor,
    needs_array,
    numpy_name,
)
from torchlift_codemods.numpy._results import dtype_matters, type_matters

_WITH_A_NUMBER = {
    "maximum": "$x.clamp(min=$rest)",
    "minimum": "$x.clamp(max=$rest)",
    "power": "$x.pow($rest)",
    "add": "$x.add($rest)",
    "subtract": "$x.sub($rest)",
    "multiply": "$x.mul($rest)",
    "divide": "$x.div($rest)",
}


@rule(ast.Call, named=[*vocabulary.NUMPY_ELEMENTWISE, "where"], cost=Cost.HIGH)
def numpy_elementwise(call: ast.Call, context: Context) -> Finding | None:
    """`np.exp(x)` and its like raise on a tensor that needs a gradient or is on the GPU.

    Compiled, they give an array where eager mode gives a tensor.

    Before:
        def soften(x: torch.Tensor):
            return np.exp(-np.abs(x / 2)) + np.maximum(x, 0)
    After (safe):
        def soften(x: torch.Tensor):
            return (-(x / 2).abs()).exp() + x.clamp(min=0)

    On integers NumPy works today, and picks another dtype than torch. So what may be an integer stays with NumPy.

    Before:
        def weights(counts: torch.Tensor):
            return 1 / np.sqrt(counts)
    After (safe):
        def weights(counts: torch.Tensor):
            return 1 / (counts.sqrt() if counts.is_floating_point() else np.sqrt(counts))

    Leaves alone:
        def perplexity(loss: torch.Tensor):
            return np.exp(loss.item()), np.exp(loss.detach().cpu())
    """
    operand = tensor_operand(call, context)
    if operand is None or is_dispatched(call, operand, context):
        return None
    if isinstance(operand, ast.Subscript) and literal(operand.slice) == 0 and context.value(operand.value).rank == 0:
        return None  # `legacy-scalar-index` makes a number of it
    name, value = numpy_name(call, context) or "", context.value(operand)
    if is_mixed(value) and value.certainty is Certainty.ASSUMED:  # a number in some calls; a tensor only by custom
        return None
    if all(is_ready_for_numpy(context.value(each)) or not context.value(each).is_tensor for each in call.args):
        if is_ready_for_numpy(value) and not is_in_forward(call, context):
            return None
    message = f"`np.{name}` raises on tensors that need a gradient or are on the GPU"
    severity = Severity.CRASH if value.grad else Severity.GRAPH_BREAK
    fix = _fix(call, operand, context)
    if fix is None:
        return Finding(f"{message}; use torch's function, with tensors for all of its arguments", severity)
    return Finding(message, severity, fix)


def _fix(call: ast.Call, operand: ast.expr, context: Context) -> Fix | None:
    name, value = numpy_name(call, context) or "", context.value(operand)
    spelled = elementwise(call, context)
    if name == "where":
        if spelled is None or needs_array(call, context) or type_matters(call, context.value(call.args[1]), context):
            return None
        if dtype_matters(call, call.args[1], True, context):
            return guess([replace(call, spelled)], "the tensors that the result meets have its dtype")
        return Fix([replace(call, spelled)], FixClass.UNSAFE, "the result is a tensor, and passes gradients on")
    agrees, named = agreement(call, operand, context), Operand(operand, context)
    tests = []
    if is_mixed(value) and (spelled is None or agrees is Agreement.FOR_FLOATS):
        tests.append("torch.is_tensor($x)")
    if agrees is Agreement.FOR_FLOATS:
        if value.is_discrete and is_sure(value):
            return None
        tests.append("$x.is_floating_point()")
    if tests:
        spelled = _for_some(call, named, " and ".join(tests), context)
    if spelled is None:
        return None
    if is_tensor(value) and may_mix_layouts(call.args, context) and not _is_only_tested(call, context):
        spelled = code("$result.contiguous()", result=spelled)
    changes = [*named.setup, replace(call, spelled)]
    if agrees is Agreement.FOR_NUMBERS:
        return guess(changes, "no value is NaN, whose sign is 0 for torch")
    if agrees is Agreement.FOR_ONE_DTYPE:
        if _show_two_dtypes(call, context):
            return guess(changes, "torch's dtype for the result will do, where NumPy may choose a wider one")
        return Fix(changes, FixClass.UNSAFE, "torch has its own rules for mixed dtypes")
    if agrees is Agreement.AS_A_MASK and not _is_only_tested(call, context):
        if any(
            isinstance(getattr(parent(each), "op", None), ast.Invert) for each in final_readers(call, context) or ()
        ):
            return Fix(changes, FixClass.UNSAFE, "the result is boolean, where it was uint8")
        changes[-1] = replace(call, "$mask.byte()", mask=spelled)
    return fix_by_evidence(changes, proven=value.is_proven or is_mixed(value))


def _show_two_dtypes(call: ast.Call, context: Context) -> bool:
    """Integers beside floats, and a tensor without dimensions, are what NumPy widens and torch does not."""
    return any(value.is_discrete or value.rank == 0 for value in map(context.value, call.args))


def _for_some(call: ast.Call, operand: Operand, test: str, context: Context) -> Code | None:
    """torch's method where the test holds, and NumPy's function as before where it does not."""
    name = numpy_name(call, context) or ""
    rest = all_arguments(call)[1:]
    if call.args[0] is not operand.node or not all(map(context.is_pure, rest)):
        return None
    if name == "clip":
        x = operand.repeatable()
        clamped = clipped(call, "clamp", x, context) if x else None
        if x is None or clamped is None:
            return None
        return code(f"$own if {test} else $function($x, $rest)", own=clamped, x=x, function=call.func, rest=rest)
    if call.keywords:
        return None
    method = RENAMED.get(name, name)
    if call.args[1:]:
        if name not in _WITH_A_NUMBER or not context.value(call.args[1]).only(Kind.NUMBER):
            return None
        own = _WITH_A_NUMBER[name]
    else:
        own = f"$x.{method}()"
    x = operand.repeatable()
    return (
        code(f"{own} if {test} else $function($x, $rest)", x=x, function=call.func, rest=call.args[1:]) if x else None
    )


def _is_only_tested(call: ast.Call, context: Context) -> bool:
    """Whether uint8 and bool come to the same: in a test, as a mask, or where it is counted or cast."""
    readers = final_readers(call, context)
    return readers is not None and all(
        mask_taker(each, context) or _is_test(each) or _is_counted(each) for each in readers
    )


def _is_counted(node: ast.AST) -> bool:
    called = method_call(node)
    return called is not None and called[0] in (*vocabulary.CASTS, "sum", "nonzero", "count_nonzero")


def _is_test(node: ast.AST) -> bool:
    called = method_call(node)
    if called and called[0] in ("any", "all"):
        node = called[1]
    while isinstance(above := parent(node), ast.BoolOp):
        node = above
    return getattr(above, "test", None) is node or isinstance(getattr(above, "op", None), ast.Not)
