import ast

from torchlift.api import (
    Change,
    Context,
    Finding,
    Fix,
    FixClass,
    Kind,
    Role,
    Severity,
    TensorType,
    method_call,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods._shared import is_sure, receiver
from torchlift_codemods.legacy._placement import Device, device_of, dtype_code, is_default_dtype, sets_default_device

_METHODS = {dtype: method for method, dtype in vocabulary.CASTS.items()}
_DEFAULT_FLOAT_FACTORIES = {f"torch.{name}" for name in ("zeros", "ones", "empty", "rand", "randn", "eye", "linspace")}


@rule(ast.Call, named=["type"])
def legacy_type_cast(call: ast.Call, context: Context) -> Finding | None:
    """`x.type(torch.FloatTensor)` sets the dtype and also, less visibly, the device.

    So it becomes `.float()` only where the tensor is on the CPU already, or is moved at once.

    Before:
        def convert(x: torch.Tensor, n: int):
            return x.type(torch.LongTensor), torch.arange(n).type(torch.FloatTensor)
    After (safe):
        def convert(x: torch.Tensor, n: int):
            return x.to("cpu", torch.long), torch.arange(n).float()

    `type(y)` once named the dtype and device of `y`. Now it is `torch.Tensor` for all, which means float32.

    Before:
        def match(x: torch.Tensor, y: torch.Tensor):
            return x.type(type(y.data))
    After (repair):
        def match(x: torch.Tensor, y: torch.Tensor):
            return x.type_as(y)

    Leaves alone:
        def convert(x: torch.Tensor):
            return x.type(torch.float32)
    """
    tensor = receiver(call, "type")
    if tensor is None or len(call.args) != 1 or call.keywords:
        return None
    match call.args[0]:
        case ast.Call(function, [ast.Attribute(model, "data") | model]) if context.resolve(function) == "builtins.type":
            if not context.value(model).probably(Kind.TENSOR):
                return None
            change = replace(call, "$x.type_as($y)", x=tensor, y=model)
            fix = Fix([change], FixClass.REPAIR, "takes the other tensor's dtype and device again")
            return Finding("`type(y)` is `torch.Tensor` for every tensor now", Severity.WRONG_RESULT, fix)
    made = context.tensor_type(call.args[0])
    if made is None or context.value(tensor).may_be(Kind.MODULE | Kind.OBJECT):
        return None
    message = "`.type` with a legacy tensor type hides a move between devices"
    device = device_of(made, call.args[0], context)
    if device is None:
        return Finding(message)
    changes = cast(call, tensor, made, device, context)
    if any(context.value(each).may_be(Kind.TENSOR | Kind.BATCH) for each in (tensor, call)):
        return Finding(message, fix=Fix(changes))
    note = f"`{context.source(tensor)}` may be a module, whose integer buffers `.to` does not convert"
    return Finding(message, fix=Fix(changes, FixClass.UNSAFE, note))


def cast(call: ast.Call, tensor: ast.expr, made: TensorType, device: Device, context: Context) -> list[Change]:
    dtype = [] if _has_dtype(tensor, made, context) else [dtype_code(made, context)]
    if made.cuda is not False:
        assert device.code is not None
        return [*device.setup, replace(call, "$x.to($device, $dtype)", x=tensor, device=device.code, dtype=dtype)]
    if made.dtype is None and context.project_has("set_default_"):
        return [replace(call, "$x.to(torch.get_default_device(), torch.get_default_dtype())", x=tensor)]
    is_host = context.value(tensor).host and not sets_default_device(context)
    if is_host or _is_moved_next(call, tensor, context):
        return [replace(call, f"$x.{_METHODS[made.dtype or 'float32']}()" if dtype else "$x", x=tensor)]
    return [replace(call, '$x.to("cpu", $dtype)' if dtype else "$x.cpu()", x=tensor, dtype=dtype)]


def _has_dtype(tensor: ast.expr, made: TensorType, context: Context) -> bool:
    value = context.value(tensor)
    if made.dtype is not None and value.dtype == made.dtype and is_sure(value):
        return True
    if not isinstance(tensor, ast.Call) or any(each.arg in ("dtype", "out", None) for each in tensor.keywords):
        return False
    return context.resolve(tensor.func) in _DEFAULT_FLOAT_FACTORIES and is_default_dtype(made, tensor, context)


def _is_moved_next(call: ast.Call, tensor: ast.expr, context: Context) -> bool:
    """A detour over the CPU makes a copy, so it can go only if nothing writes to either side."""
    method, move = method_call(call) or ("", call)
    is_to_device = method == "to" and bool(move.args) and context.value(move.args[0]).only(Kind.DEVICE | Kind.STRING)
    if method != "cuda" and not is_to_device:
        return method == "cpu"
    uses = [use for each in (move, *context.mentions(tensor)) for use in context.uses(each)]
    return context.is_fresh(tensor) or not any(use.role in (Role.WRITE, Role.ALTER) for use in uses)
