import ast

from torchlift.api import Context, Finding, Hindrance, Kind, Severity, dotted, function_of, parent, replace, rule
from torchlift_codemods.compile._levers import step_fix


@rule(ast.Call, named=["range"])
def compile_range_index(call: ast.Call, context: Context) -> Finding | None:
    """An index such as `x[range(n), labels]` fixes `n`, so that each new size is compiled again.

    In a function that recompiles for a size, `torch.arange(n)` is tried, which picks the same elements.
    """
    function, indices = function_of(call), parent(call)
    picked = parent(indices) if isinstance(indices, ast.Tuple) else None
    if not isinstance(picked, ast.Subscript) or picked.slice is not indices or len(call.args) != 1:
        return None
    if function is None or Hindrance.CHANGING_SIZE not in context.hindrances(function):
        return None
    if not dotted(picked.value) or not context.value(picked.value).probably(Kind.TENSOR):
        return None
    change = replace(call, "torch.arange($count, device=$x.device)", count=call.args[0], x=picked.value)
    fix = step_fix([change], "it picks the same elements", for_graph=True)
    return Finding("`range` as an index fixes its length", Severity.GRAPH_BREAK, fix)
