import ast

from torchlift.api import Context, Cost, Finding, Kind, Severity, Value, code, keyword, replace, rule
from torchlift_codemods._shared import is_constant, is_sure, receiver
from torchlift_codemods.graph._conditions import tensor_behind
from torchlift_codemods.graph._settings import captured_scalar
from torchlift_codemods.graph._syntax import graph_fix


@rule(ast.Call, named=["tensor"], cost=Cost.HIGH)
def graph_tensor_of_items(call: ast.Call, context: Context) -> Finding | None:
    """Building a tensor from the items of others reads each into Python; `torch.stack` keeps them in the graph.

    The result is detached, and is float32 or int64 whatever its items are, as it was. Where it is not known which,
    the compiler is told to keep the numbers in the graph.

    Before:
        def extent(x: torch.Tensor):
            return x * torch.tensor([x.mean().item(), x.std().item()]).sum()
    After (unsafe):
        def extent(x: torch.Tensor):
            return x * torch.stack([x.mean(), x.std()]).detach().float().sum()
    """
    match call.args:
        case [ast.List(items) | ast.Tuple(items)] if any(receiver(each, "item") for each in items):
            pass
        case _:
            return None
    if context.resolve(call.func) != "torch.tensor" or not context.may_be_compiled(call):
        return None
    tensors = [tensor for each in items if (tensor := tensor_behind(each, context))]
    if len(tensors) != len(items) or any(each.arg not in ("dtype", "device") for each in call.keywords):
        return None
    values = [context.value(each) for each in tensors]
    if any(value.may_be(Kind.ARRAY) for value in values):
        return None
    message = "reading these items into Python breaks the graph"
    cast = "" if keyword(call, "dtype") else _cast(values)
    if cast is None:
        return captured_scalar(message, call, context)
    parts = [code("$x" if v.rank == 0 else "$x.squeeze()", x=x) for x, v in zip(tensors, values, strict=True)]
    template = "torch.stack([$parts])" + ("" if all(map(is_constant, values)) else ".detach()") + cast
    change = replace(call, template + (".to($given)" if call.keywords else ""), parts=parts, given=call.keywords)
    note = "" if keyword(call, "device") else "the result is on its items' device, where it was on the CPU"
    fix = graph_fix([change], note or "the items must be on one device")
    return Finding(message, Severity.GRAPH_BREAK, fix)


def _cast(items: list[Value]) -> str | None:
    """To the dtype that `torch.tensor` gives their numbers. None where that is unknown."""
    if not all(map(is_sure, items)):
        return None
    if {each.dtype for each in items} in ({"float32"}, {"int64"}, {"bool"}):
        return ""
    if all(each.is_floating for each in items):
        return ".float()"
    return ".long()" if all(each.is_integral for each in items) else None
