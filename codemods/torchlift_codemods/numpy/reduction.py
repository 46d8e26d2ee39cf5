import ast

from torchlift.api import (
    Certainty,
    Change,
    Code,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Severity,
    code,
    last_name,
    literal,
    replace,
    rule,
)
from torchlift_codemods._shared import all_arguments, fix_by_evidence, function_name, guess, is_in_forward, is_sure
from torchlift_codemods.graph._dtypes import FLOAT_BESIDE
from torchlift_codemods.numpy._elementwise import inner_changes
from torchlift_codemods.numpy._operands import (
    Operand,
    has_shared_methods,
    is_dispatched,
    is_mixed,
    is_ready_for_numpy,
    is_tensor,
    is_tested_for_elements,
    needs_array,
    numpy_name,
)
from torchlift_codemods.numpy._reductions import (
    KEEPING_TYPE,
    NEEDING_FLOATS,
    OVERFLOWING,
    PARAMETERS,
    RAISING,
    NoSpelling,
    Reduction,
)
from torchlift_codemods.numpy._results import dtype_matters, may_meet_integers, mixes_dtypes, sole_partner, type_matters

_TO_PARTNER = f".to({FLOAT_BESIDE.replace('$x', '$partner')})"
_CASTS = {"float64": "double", "float32": "float", "float": "double", "int64": "long", "int": "long"}


@rule(ast.Call, named=[name.rpartition(".")[2] for name in PARAMETERS], cost=Cost.HIGH)
def numpy_reduction(call: ast.Call, context: Context) -> Finding | None:
    """NumPy's reductions raise on a tensor, or on one that needs a gradient or is on the GPU.

    The fix keeps NumPy's meaning: no Bessel correction, the mean of the middle pair for a median, floats for the
    mean of integers.

    Before:
        def standardise(logits: torch.Tensor):
            p = logits.softmax(dim=1)
            return (p - np.mean(p, axis=1, keepdims=True)) / np.std(p), np.mean(p > 0.5)
    After (safe):
        def standardise(logits: torch.Tensor):
            p = logits.softmax(dim=1)
            return (p - p.mean(dim=1, keepdim=True)) / p.std(correction=0), (p > 0.5).double().mean()

    Where NumPy gives a value of its own today, the result becomes a tensor only if it goes back into tensor arithmetic,
    or is returned as a loss or by `forward`. A run must confirm that.

    Before:
        def centred(x: torch.Tensor, y: torch.Tensor):
            return x - np.median(x.float()), y / np.sum([x.mean(), y.mean()])
    After (unsafe):
        def centred(x: torch.Tensor, y: torch.Tensor):
            return x - x.float().quantile(0.5), y / torch.stack([x.mean(), y.mean()]).sum()

    Reports:
        def score(x: torch.Tensor):
            return round(np.median(x), 3)

    NumPy's norm, `nanmean`, `nanstd` and `nanvar` overflow on halves and torch's do not, so halves stay with NumPy.

    Before:
        def unit(x: torch.Tensor):
            p = x.sigmoid()
            return p / np.linalg.norm(p)
    After (unsafe):
        def unit(x: torch.Tensor):
            p = x.sigmoid()
            return p / (torch.linalg.norm(p) if p.dtype != torch.float16 else np.linalg.norm(p))

    A function that is called with arrays too keeps serving them.

    Before:
        def spread(x: torch.Tensor | np.ndarray):
            half = x / 2
            return np.mean(np.abs(half)) + np.var(half)
    After (safe):
        def spread(x: torch.Tensor | np.ndarray):
            half = x / 2
            return abs(half).mean() + (half.var(correction=0) if torch.is_tensor(half) else np.var(half))

    Leaves alone:
        def for_plotting(x: torch.Tensor, unknown):
            return np.median(x.detach().cpu()), np.mean(x.detach().numpy()), np.sum(unknown)
    """
    name = numpy_name(call, context)
    if name not in PARAMETERS or name is None or not all_arguments(call):
        return None
    bound = context.bind(call, *PARAMETERS[name])
    data = bound.get(PARAMETERS[name][0]) if bound else next(iter(call.args), None)
    if data is None or isinstance(data, ast.Starred | ast.GeneratorExp):
        return None
    value = context.value(data)
    is_list = value.only(Kind.SEQUENCE) and value.element is not None and value.element.is_tensor
    if is_list and value.element is not None:
        value = value.element.but(rank=None, selected=False).at_most(value.certainty)
    raises = name in RAISING and not is_list
    if not value.may_be(Kind.TENSOR) or is_dispatched(call, data, context):
        return None
    if not raises and is_ready_for_numpy(value) and not is_in_forward(call, context):
        return None
    when = "a tensor" if raises else "tensors that need a gradient or are on the GPU"
    message, severity = (
        f"`np.{name}` raises on {when}",
        Severity.CRASH if raises or value.grad else Severity.GRAPH_BREAK,
    )
    if name not in KEEPING_TYPE and (use := needs_array(call, context)):
        return Finding(f"{message}; {use} needs an array, so pass `.detach().cpu().numpy()`", severity)
    if not raises and (is_list or name not in KEEPING_TYPE) and type_matters(call, value, context):
        return Finding(f"{message}; its users get a NumPy value today, so pass it detached and on the CPU", severity)
    if bound is None:
        return Finding(f"{message}; torch has no counterpart for these arguments", severity)
    given = {
        key: node
        for key, node in bound.items()
        if node is not data and literal(node) is not None and literal(node) is not False
    }
    given.pop("overwrite_input", None)
    reduction = Reduction(name, given, value, context, value.selected and is_tested_for_elements(data, context))
    try:
        changes, presumed = _changes(call, data, reduction, is_list)
    except NoSpelling as missing:
        return Finding(f"{message}; torch has no counterpart for this `{missing}`", severity)
    if not raises and (is_list or name not in KEEPING_TYPE):
        note = _note(name, is_list)
        is_converted = reduction.gives_float and sole_partner(call, context) is not None
        may_widen = name != "count_nonzero" and not is_converted and may_meet_integers(call, data, context)
        if is_list:
            may_differ = mixes_dtypes(data, call, context)
        else:
            may_differ = may_widen or dtype_matters(call, data, not reduction.is_scalar, context)
        if may_differ:
            return Finding(message, severity, guess(changes, f"the tensors that it meets have its dtype; {note}"))
        return Finding(message, severity, Fix(changes, FixClass.UNSAFE, note))
    may_be_bytes = value.dtype in (None, "integer", "uint8")
    if not raises and name in ("cumsum", "cumprod") and may_be_bytes and "dtype" not in given:
        return Finding(message, severity, Fix(changes, FixClass.UNSAFE, "uint8 now gives int64, not uint64"))
    is_proven = (is_mixed(value) and value.certainty > Certainty.ASSUMED) or (value.is_proven and not presumed)
    note = "takes the input of `forward` to be floating; integers raise, as they did" if presumed else ""
    return Finding(message, severity, fix_by_evidence(changes, proven=is_proven, note=note))


def _note(name: str, is_list: bool) -> str:
    note = "the result is a tensor, and passes gradients on"
    if name.endswith(("median", "percentile", "quantile", "nanmax", "nanmin")):
        note += "; `quantile` takes from 1 to 2**24 elements"
    if is_list:
        note += "; an empty list raises"
    return note


def _changes(call: ast.Call, data: ast.expr, reduction: Reduction, is_list: bool) -> tuple[list[Change], bool]:
    """The changes, and whether they take an unknown dtype to be floating."""
    context, value = reduction.context, reduction.value
    works_today = is_list or reduction.name not in RAISING
    operand, inner = Operand(data, context), list(inner_changes(data, context, works_today))
    if is_list:
        is_stackable = context.value(data).is_list or isinstance(data, ast.Tuple)
        inner = [replace(data, "torch.stack($x)" if is_stackable else "torch.stack(list($x))", x=data)]
        operand = Operand(data, context, is_plain=False)
    elif has_shared_methods(value) and is_mixed(value) and (shared := reduction.shared(data)):
        return [*inner, replace(call, shared)], False
    partner = sole_partner(call, context) if works_today else None
    back = _narrowing(reduction, has_partner=partner is not None) if works_today else None
    own_cast = _cast(reduction)
    cast = own_cast or ("double" if back else None)
    is_unknown = (
        reduction.name in NEEDING_FLOATS and not cast and not (value.is_floating and value.detail > Certainty.ASSUMED)
    )
    # A layer's input is taken to be floating where the call raised on every tensor, so that nothing can get worse.
    presumed = is_unknown and reduction.name in RAISING and function_name(call) == "forward" and not is_list
    is_float_scalar = reduction.gives_float and reduction.is_scalar
    if partner and is_float_scalar and not is_list and may_meet_integers(call, data, context):
        back = _TO_PARTNER
    tests = [] if is_tensor(value) else ["torch.is_tensor($x)"]
    if not is_list and not own_cast and _may_overflow(reduction):
        tests.append("$x.dtype != torch.float16")
    x: ast.expr | Code | None = operand.once
    if reduction.repeats_operand or tests or (is_unknown and not presumed) or "$x" in (back or ""):
        x = operand.repeatable()
    if x is None:
        raise NoSpelling("operand, which would have to be computed twice")
    converted = code(f"$x.{cast}()", x=x) if cast else x
    if is_unknown and not presumed:
        converted = code("$x if $x.is_floating_point() else $x.double()", x=x)
    result = reduction.for_tensor(converted)
    if back:
        result = code(f"$result{back}", result=result, x=x, partner=partner or x)
    if tests:
        rest = [each for each in all_arguments(call) if each is not data and getattr(each, "value", None) is not data]
        template = f"$tensor if {' and '.join(tests)} else $function($x, $rest)"
        result = code(template, tensor=result, x=x, function=call.func, rest=rest)
    return [*inner, *operand.setup, replace(call, result)], presumed or (value.is_floating and not is_sure(value))


def _may_overflow(reduction: Reduction) -> bool:
    value = reduction.value
    is_known = value.dtype in ("float32", "float64", "bfloat16") and value.detail > Certainty.ASSUMED
    return reduction.name in OVERFLOWING and not is_known


def _narrowing(reduction: Reduction, has_partner: bool) -> str | None:
    """For a result that must be computed in float64: the conversion to the dtype that NumPy's has among tensors."""
    value, name = reduction.value, reduction.name
    if name not in NEEDING_FLOATS or "dtype" in reduction.given:
        return None
    if value.is_floating and value.detail > Certainty.ASSUMED:
        takes_it = not reduction.is_quantile or value.dtype in ("float32", "float64")
        return None if takes_it else ".to($x.dtype)"
    if name in ("nanmax", "nanmin"):
        return ".to($x.dtype)"
    # A NumPy scalar counts as a Python float, and so makes integer tensors float32.
    if reduction.is_scalar:
        if has_partner:
            return _TO_PARTNER
        return ".float()" if value.is_discrete else f".to({FLOAT_BESIDE})"
    if reduction.is_quantile and not value.is_discrete:
        return ".to($x.dtype if $x.is_floating_point() else torch.float64)"
    return None


def _cast(reduction: Reduction) -> str | None:
    """The conversion that NumPy makes first: to the `dtype` asked for, or from integers to float64."""
    asked = reduction.given.get("dtype")
    if asked is not None and (cast := _CASTS.get(last_name(asked) or str(literal(asked)))):
        del reduction.given["dtype"]
        return cast
    return "double" if reduction.name in NEEDING_FLOATS and reduction.value.is_discrete else None
