import ast

from torchlift.api import (
    Context,
    Cost,
    Finding,
    Kind,
    Severity,
    ancestors,
    keyword,
    last_name,
    method_call,
    parent,
    rule,
)
from torchlift_codemods.graph._conditions import is_tensor, may_read_tensor
from torchlift_codemods.graph._syntax import operation

_SHAPE = "gives a shape that depends on the values, which splits the graph unless `fullgraph=True`"
_ADVICE = {
    **dict.fromkeys(["nonzero", "argwhere"], f"{_SHAPE}; keep the mask, and use `torch.where`"),
    **dict.fromkeys(["unique", "unique_consecutive", "bincount"], f"{_SHAPE}; work on a fixed number of classes"),
    "tolist": "reads a tensor into Python, which breaks the graph; keep the tensor, or pass the list in",
    "range": "loops as often as a tensor says, which breaks the graph; loop to the largest count, and mask",
    "pack_padded_sequence": "breaks the graph; run on the padded batch and mask the result, or compile around it",
}
#: The settings with which these stay in the graph.
_CAPTURED_BY = {
    "tolist": "capture_scalar_outputs",
    **dict.fromkeys(["nonzero", "argwhere", "unique"], "capture_dynamic_output"),
}


@rule(ast.Call, named=_ADVICE, cost=Cost.HIGH)
def graph_data_dependent(call: ast.Call, context: Context) -> Finding | None:
    """Some operations break the graph, and have no general rewrite: their shapes or loops depend on values.

    Reports:
        def classes(labels: torch.Tensor):
            return labels.unique().float()

    Leaves alone:
        def report(labels: torch.Tensor):
            print(labels.unique().tolist())
    """
    name = last_name(call.func) or ""
    if name not in _ADVICE or (name == "range" and not any(may_read_tensor(each, context) for each in call.args)):
        return None
    if _is_only_counted(call) or not context.may_be_compiled(call):
        return None
    if name in _CAPTURED_BY and context.project_has(_CAPTURED_BY[name]):
        return None
    if name == "range":
        is_found = any(is_tensor(each, context) for each in call.args)
    elif name == "pack_padded_sequence":
        is_found = (context.resolve(call.func) or "").startswith("torch.")
    else:
        found = operation(call, context)
        is_found = found is not None and context.value(found.first).only(Kind.TENSOR) and not keyword(call, "size")
    is_in_message = any(isinstance(above, ast.Raise | ast.JoinedStr) for above in ancestors(call))
    return Finding(f"`{name}` {_ADVICE[name]}", Severity.GRAPH_BREAK) if is_found and not is_in_message else None


def _is_only_counted(call: ast.Call) -> bool:
    """`graph-item` rewrites the count of `nonzero`."""
    above, called = parent(call), method_call(call)
    is_measured = (
        called[0] == "size" if called else last_name(getattr(above, "func", above or call)) in ("len", "shape")
    )
    return last_name(call.func) == "nonzero" and is_measured
