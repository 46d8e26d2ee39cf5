import ast

from torchlift.api import Context, Finding, Kind, Severity, call_taking, last_name, replace, rule
from torchlift_codemods._shared import fix_by_evidence, receiver


@rule(ast.Call, named=["get_device"])
def legacy_get_device(call: ast.Call, context: Context) -> Finding | None:
    """`x.get_device()` is -1 on the CPU, and -1 is no device.

    Before:
        def ones_beside(x: torch.Tensor):
            return torch.ones(3, device=x.get_device()), torch.ones(3).cuda(x.get_device())
    After (safe):
        def ones_beside(x: torch.Tensor):
            return torch.ones(3, device=x.device), torch.ones(3).to(x.device)

    Leaves alone:
        def is_on_gpu(x: torch.Tensor):
            return x.get_device() >= 0
    """
    tensor = receiver(call, "get_device")
    if tensor is None or call.args or context.resolve(call.func) or context.callee(call):
        return None
    value = context.value(tensor)
    is_tensor = value.probably(Kind.TENSOR | Kind.BATCH)
    takers = [call_taking(reader) for reader in context.readers(call) or ()]
    if not takers or not all(taker and _takes_device(*taker, context) for taker in takers):
        return None
    changes = [replace(call, "$x.device", x=tensor)]
    for taker in takers:
        if taker and (moved := receiver(taker[0], "cuda")):
            changes.append(replace(taker[0].func, "$x.to", x=moved))
    # Other objects have a method of this name, but seldom one whose result goes to `.cuda`.
    if not is_tensor and not (value.kinds is Kind.UNKNOWN and changes[1:]):
        return None
    fix = fix_by_evidence(changes, proven=is_tensor and not value.may_be(Kind.UNKNOWN))
    return Finding("`get_device()` is -1 on the CPU, where this raises", Severity.CRASH, fix)


def _takes_device(call: ast.Call, place: int | str | None, context: Context) -> bool:
    name, method = context.resolve(call.func) or "", last_name(call.func) or ""
    if name:
        return (place == "device" and name.count(".") == 1 and name.startswith("torch.")) or name == "torch.device"
    is_move = method in ("to", "cuda") and len(call.args) <= 1
    return (is_move and place in (0, "device")) or (method.startswith("new_") and place == "device")
