import ast

from torchlift.api import Certainty, Context, Cost, Finding, Fix, Severity, last_name, replace, rule
from torchlift_codemods._origins import stopped_with

_REFUSAL = "must be tuple of Tensors, not Tensor"


@rule(ast.Call, named=["cat", "stack"], cost=Cost.HIGH)
def legacy_joined_rows(call: ast.Call, context: Context) -> Finding | None:
    """`torch.cat` and `torch.stack` raise on one tensor. Before PyTorch 0.4 they took it as the sequence of its rows.

    Old code joins the two directions of a recurrent layer so. Where the value is not proven to be a tensor, it goes
    through `tuple`, which leaves a list working too.

    Before:
        def both_directions(hidden: torch.Tensor):
            return torch.cat(hidden[-2:], -1)
    After (safe):
        def both_directions(hidden: torch.Tensor):
            return torch.cat(hidden[-2:].unbind(), -1)
    """
    rows = call.args[0] if call.args else None
    if rows is None or isinstance(rows, ast.Starred) or _is_sequence(rows):
        return None
    has_raised = stopped_with(call, _REFUSAL, context)
    if not (has_raised or _may_be_computed(rows, context)):
        return None
    if context.resolve(call.func) not in ("torch.cat", "torch.stack"):
        return None
    value = context.value(rows)
    if not has_raised and not (value.is_tensor and value.certainty > Certainty.ASSUMED):
        return None
    change = replace(rows, "$x.unbind()" if value.is_tensor and value.is_proven else "tuple($x)", x=rows)
    return Finding(f"`{last_name(call.func)}` raises on one tensor", Severity.CRASH, Fix([change]))


def _is_sequence(node: ast.expr) -> bool:
    is_converted = isinstance(node, ast.Call) and last_name(node.func) in ("tuple", "list", "unbind")
    return is_converted or isinstance(node, ast.List | ast.Tuple | ast.ListComp | ast.BinOp)


def _may_be_computed(node: ast.expr, context: Context) -> bool:
    """Most of what is joined is a list that was built close by, or a parameter. This spares inferring those."""
    if not isinstance(node, ast.Name):
        return isinstance(node, ast.Subscript)
    is_parameter = any(isinstance(each, ast.arg) for each in context.bindings(node))
    return not is_parameter and not any(map(_is_sequence, context.definitions(node)))
