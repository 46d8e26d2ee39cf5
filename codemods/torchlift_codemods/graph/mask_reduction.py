import ast

from torchlift.api import Change, Code, Context, Cost, Finding, Severity, keyword, last_name, literal, replace, rule
from torchlift_codemods._shared import all_arguments
from torchlift_codemods.graph._selected import Selected, has_selection
from torchlift_codemods.graph._syntax import Operation, graph_fix, operation

_LOSSES = ("l1_loss", "mse_loss", "smooth_l1_loss", "huber_loss")
_EXTREMES = {"max": '-float("inf")', "min": 'float("inf")'}
_NOTES = {
    "max": "takes the values to be floats; an empty selection gives -inf, where it raised",
    "min": "takes the values to be floats; an empty selection gives inf, where it raised",
}


@rule(ast.Call, named=["sum", "mean", *_EXTREMES, *_LOSSES], cost=Cost.HIGH)
def graph_mask_reduction(call: ast.Call, context: Context) -> Finding | None:
    """How many elements a mask selects depends on the data, so `x[mask].mean()` splits the graph.

    `torch.where` keeps the shape. `x * mask` would not do: a masked-out NaN or infinity would spoil the result.

    Before:
        def depth_error(predicted: torch.Tensor, measured: torch.Tensor):
            valid = measured > 0
            error = (predicted - measured).abs()
            return error[valid].mean()
    After (unsafe):
        def depth_error(predicted: torch.Tensor, measured: torch.Tensor):
            valid = measured > 0
            error = (predicted - measured).abs()
            return torch.where(valid, error, 0).sum() / valid.sum()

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
    return Finding(message, Severity.GRAPH_BREAK, graph_fix([*mask[1], *changes], note))


def _changes(
    call: ast.Call, found: Operation, reduction: str, selected: Selected, mask: ast.expr | Code
) -> list[Change] | None:
    context, is_direct = selected.context, found.first in selected.tensors
    count = " / $m.sum()" if reduction == "mean" else ""
    if found.name in _LOSSES:
        if not is_direct or found.rest[0] not in selected.tensors:
            return None
        given = [each for each in all_arguments(call) if getattr(each, "arg", None) != "reduction"]
        whole = replace(call, f'$loss($given, reduction="sum"){count}', loss=call.func, given=given, m=mask)
        return [*selected.unselected(mask), whole]
    value = context.value(found.first)
    if reduction in _EXTREMES and not (value.is_floating or value.grad):  # an infinity would make integers floats
        return None
    masked = f"torch.where($m, $x, {_EXTREMES.get(reduction, 0)})"
    if reduction == "mean" and context.project_has(r"\.half\(\)|float16"):  # a sum overflows where a mean does not
        template = f"{masked}.div($m.sum()).sum()"
    else:
        template = f"{masked}.{'sum' if count else reduction}(){count}"
    if is_direct:
        return [replace(call, template, m=mask, x=selected.tensors[found.first])]
    return [*selected.unselected(mask), replace(call, template, m=mask, x=found.first)]
