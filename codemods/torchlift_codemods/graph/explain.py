import ast

from torchlift.api import Context, Cost, Finding, Fix, Severity, parent, replace, rule
from torchlift_codemods._shared import all_arguments


@rule(ast.Call, named=["explain"], cost=Cost.HIGH)
def graph_explain(call: ast.Call, context: Context) -> Finding | None:
    """`torch._dynamo.explain(f, *args)` is deprecated, and its result is no longer a tuple.

    Before:
        def count(x: torch.Tensor):
            return torch._dynamo.explain(lambda y: y + 1, x).graph_count
    After (safe):
        def count(x: torch.Tensor):
            return torch._dynamo.explain(lambda y: y + 1)(x).graph_count

    Reports:
        def count(x: torch.Tensor):
            text, guards, graphs, operations, reasons, details = torch._dynamo.explain(torch.sin, x)
            return len(graphs)
    """
    if context.resolve(call.func) != "torch._dynamo.explain" or not call.args or isinstance(call.args[0], ast.Starred):
        return None
    given = all_arguments(call)[1:]
    if not given:
        return None
    match parent(call):
        case ast.Assign([ast.Tuple() | ast.List()]) | ast.Subscript():
            advice = "call `explain(f)(*args)`, and read `.graphs`, `.break_reasons` and so on"
            return Finding(f"`explain` no longer gives a tuple; {advice}", Severity.CRASH)
    change = replace(call, "$explain($function)($given)", explain=call.func, function=call.args[0], given=given)
    return Finding("`explain(f, *args)` is deprecated", fix=Fix([change]))
