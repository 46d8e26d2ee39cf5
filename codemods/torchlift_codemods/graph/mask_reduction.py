import ast

from torchlift.api import (
    Change,
    Code,
    Context,
    Cost,
    Finding,
    Severity,
    code,
    insert_before,
    keyword,
    last_name,
    literal,
    replace,
    rule,
    statement_of,
)
from torchlift_codemods._shared import all_arguments, is_sure
from torchlift_codemods.graph._selected import Selected, has_selection
from torchlift_codemods.graph._syntax import Operation, graph_fix, operation

_LOSSES = ("l1_loss", "mse_loss", "smooth_l1_loss", "huber_loss")
_EXTREMES = {"max": '-float("inf")', "min": 'float("inf")'}
_NOTES = {
    "max": "an empty selection gives the lowest value, where it raised",
    "min": "an empty selection gives the highest value, where it raised",
}


@rule(ast.Call, named=["sum", "mean", *_EXTREMES, *_LOSSES], cost=Cost.HIGH)
def graph_mask_reduction(call: ast.Call, context: Context) -> Finding | None:
    """How many elements a mask selects depends on the data, so `x[mask].mean()` splits the graph.

    `torch.where` keeps the shape. `x * mask` would not do: a masked-out NaN or infinity would spoil the result. A
    mean is summed as float64 unless its dtype is known to be wide: a sum of halves overflows where a mean does not.

    Before:
        def depth_error(predicted: torch.Tensor, measured: torch.Tensor):
            valid = measured > 0
            error = (predicted - measured).abs()
            return error[valid].mean()
    After (unsafe):
        def depth_error(predicted: torch.Tensor, measured: torch.Tensor):
            valid = measured > 0
            error = (predicted - measured).abs()
            return (torch.where(valid, error, 0).sum(dtype=torch.float64) / valid.sum()).to(error.dtype)

    Before:
        def entropy(p: torch.Tensor):
            used = p > 0
            return -(p[used] * p[used].log()).sum()
    After (unsafe):
        def entropy(p: torch.Tensor):
            used = p > 0
            return -torch.where(used, torch.where(used, p, 1) * torch.where(used, p, 1).log(), 0).sum()
    """
    surface = [*call.args[:1], *filter(None, [getattr(call.func, "value", None)])]
    if not any(has_selection(each, context) for each in surface) or not context.may_be_compiled(call):
        return None
    found = operation(call, context)
    is_loss = last_name(call.func) in _LOSSES
    if found is None or (len(found.rest) != 1 if is_loss else not found.is_bare):
        return None
    reduction = literal(keyword(call, "reduction") or ast.Constant("mean")) if is_loss else found.name
    selected = Selected(context)
    if reduction not in ("sum", "mean", *_EXTREMES) or not selected.read(found.first, *found.rest):
        return None
    message = "a selection by a mask has a shape that depends on the data, which splits the graph"
    mask = selected.mask(is_counted=reduction == "mean")
    changes = _changes(call, found, reduction, selected, mask[0]) if mask else None
    if mask is None or changes is None:
        return Finding(f"{message}; mask with `torch.where` instead", Severity.GRAPH_BREAK)
    note = _NOTES.get(reduction, "takes the mask to cover its tensor, and sums in another order")
    return Finding(message, Severity.GRAPH_BREAK, graph_fix(_in_order([*mask[1], *changes]), note))


def _in_order(changes: list[Change]) -> list[Change]:
    """The mask and the values may both be named before the statement, which takes one insertion."""
    match [each for each in changes if each.inserts]:
        case [first, second]:
            text = first.code.template.replace("$value", "$mask") + "\n" + second.code.template
            both = code(text, mask=first.code.holes["value"], **second.code.holes)
            return [Change(first.nodes, both, inserts=True), *(each for each in changes if not each.inserts)]
    return changes


def _changes(
    call: ast.Call, found: Operation, reduction: str, selected: Selected, mask: ast.expr | Code
) -> list[Change] | None:
    context, is_direct = selected.context, found.first in selected.tensors
    if found.name in _LOSSES:
        if not is_direct or found.rest[0] not in selected.tensors:
            return None
        given = [each for each in all_arguments(call) if getattr(each, "arg", None) != "reduction"]
        if reduction == "sum":
            whole = replace(call, '$loss($given, reduction="sum")', loss=call.func, given=given)
            return [*selected.unselected(mask), whole]
        errors = _named(call, code('$loss($given, reduction="none")', loss=call.func, given=given), context)
        if errors is None:
            return None
        mean = _wide_mean(errors[0], errors[0], mask, context)
        return [*selected.unselected(mask), *errors[1], replace(call, mean)]
    operand: ast.expr | Code = selected.tensors[found.first] if is_direct else found.first
    changes = [] if is_direct else selected.unselected(mask)
    value = context.value(found.first)
    if reduction == "sum" and selected.is_bare and not is_direct:  # the variable holds zeros where it is masked out
        return changes
    if reduction == "sum":
        return [*changes, replace(call, "torch.where($m, $x, 0).sum()", m=mask, x=operand)]
    if reduction == "mean" and value.dtype in ("float32", "float64") and is_sure(value):
        return [*changes, replace(call, "torch.where($m, $x, 0).sum() / $m.sum()", m=mask, x=operand)]
    if reduction in _EXTREMES and value.is_floating:
        return [
            *changes,
            replace(call, f"torch.where($m, $x, {_EXTREMES[reduction]}).{reduction}()", m=mask, x=operand),
        ]
    if not isinstance(operand, ast.Name | ast.Attribute):
        named = _named(call, code("$x", x=operand), context)
        if named is None:
            return None
        operand, changes = named[0], [*changes, *named[1]]
    if reduction == "mean":
        masked = code("torch.where($m, $x, 0)", m=mask, x=operand)
        return [*changes, replace(call, _wide_mean(masked, operand, mask, context))]
    if value.dtype == "bool":
        return None
    # An infinity would make integers floats.
    filler = f"torch.iinfo($x.dtype).{'min' if reduction == 'max' else 'max'}"
    if not value.is_integral:
        filler = f"{_EXTREMES[reduction]} if $x.is_floating_point() else {filler}"
    return [*changes, replace(call, f"torch.where($m, $x, {filler}).{reduction}()", m=mask, x=operand)]


def _named(call: ast.Call, value: Code, context: Context) -> tuple[Code, list[Change]] | None:
    """A new variable with this value, set just before the call's statement."""
    if context.named(call, "values", always=True) is None:
        return None
    statement = statement_of(call)
    name = context.unused_name(["values", "terms"], statement)
    return code(name), [insert_before(statement, f"{name} = $value", value=value)]


def _wide_mean(masked: Code, model: ast.expr | Code, mask: ast.expr | Code, context: Context) -> Code:
    """The mean of a tensor that is zero where masked out, in the dtype of `model`."""
    wide = "torch.float64"
    if context.project_has(r"\bmps\b|complex|fft"):  # Apple's GPUs have no float64, and it holds no imaginary part
        wide = "torch.promote_types($x.dtype, torch.float32)"
    return code(f"($masked.sum(dtype={wide}) / $m.sum()).to($x.dtype)", masked=masked, x=model, m=mask)
