import ast

from torchlift.api import (
    Certainty,
    Change,
    Context,
    Finding,
    Fix,
    FixClass,
    Proof,
    Severity,
    find,
    function_of,
    last_name,
    literal,
    method_call,
    parent,
    replace,
    rule,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import (
    all_arguments,
    fix_by_evidence,
    guess,
    is_constant,
    is_in_forward,
    is_without_grad,
)
from torchlift_codemods.legacy._data import awaits_backward, tensor_certainty, writer

_MESSAGE = "a write through `.data` bypasses autograd's checks, and tracing drops it"
_OPERATORS = {ast.Add: "add_", ast.Sub: "sub_", ast.Mult: "mul_", ast.Div: "div_"}


@rule(ast.Attribute, named=["data"])
def legacy_data_write(data: ast.Attribute, context: Context) -> Finding | None:
    """A write through `.data` bypasses autograd's checks, and tracing drops it.

    Before:
        def reset(layer: nn.Linear):
            layer.weight.data.normal_(0, 0.02)
            layer.bias.data.fill_(0)
    After (safe):
        def reset(layer: nn.Linear):
            nn.init.normal_(layer.weight, 0, 0.02)
            nn.init.zeros_(layer.bias)

    Autograd notices a write under `no_grad`, and raises if a later backward pass needs the old values. So other
    writes are unsafe, and one that stands between a forward and its backward pass is only reported.

    Before:
        def descend(model: nn.Module, rate: float):
            for parameter in model.parameters():
                parameter.data -= rate * parameter.grad
                parameter.data.clamp_(-1, 1)
    After (unsafe):
        def descend(model: nn.Module, rate: float):
            for parameter in model.parameters():
                with torch.no_grad():
                    parameter -= rate * parameter.grad
                    parameter.clamp_(-1, 1)

    Reports:
        def step(layer: nn.Linear, x: torch.Tensor):
            loss = layer(x).sum()
            layer.weight.data.mul_(0.5)
            loss.backward()

    Assigning to `.data` may change the shape and dtype, which nothing else does.

    Leaves alone:
        def swap(parameter: nn.Parameter, other: torch.Tensor):
            parameter.data = other
    """
    write = writer(data)
    certainty = tensor_certainty(data, context) if write is not None else None
    if write is None or certainty is None:
        return None
    tensor, value = data.value, context.value(data.value)
    method = last_name(write.func) if isinstance(write, ast.Call) else None
    if method in vocabulary.IN_PLACE_METADATA:
        return _lost_reshape(data, method, context) if method_call(data) else None
    is_forward = is_in_forward(data, context)
    if awaits_backward(data, context) or (is_forward and value.grad):
        return Finding(f"{_MESSAGE}; a backward pass may need the old values, so `no_grad` here could raise")
    changes = _changes(data, write, context)
    if certainty is Certainty.ASSUMED:
        return Finding(_MESSAGE, fix=guess(changes, f"`{context.source(tensor)}` is a tensor"))
    function = function_of(data)
    is_initialiser = function is not None and (function.name == "__init__" or context.is_applied_to_modules(function))
    is_reset = method in vocabulary.FILLS - {"copy_"} or _is_init_call(write, context)
    if not is_forward and (is_initialiser or is_reset):
        return Finding(_MESSAGE, fix=fix_by_evidence(changes, proven=certainty is Certainty.PROVEN))
    note = "autograd now notices this write, and raises if a backward pass needs the old values"
    return Finding(
        _MESSAGE, fix=Fix(changes, FixClass.UNSAFE, note, Proof.FUNCTION if is_forward else Proof.STATEMENTS)
    )


def _lost_reshape(data: ast.Attribute, method: str, context: Context) -> Finding:
    name = context.source(data.value)
    message = f"`.data.{method}` changes a temporary, and leaves `{name}` as it was"
    if context.value(data.value).grad:
        return Finding(f"{message}; assign a new tensor instead", Severity.WRONG_RESULT)
    fix = Fix([replace(data, "$x", x=data.value)], FixClass.REPAIR, f"`{name}` itself changes")
    return Finding(message, Severity.WRONG_RESULT, fix)


def _is_init_call(write: ast.AST, context: Context) -> bool:
    return isinstance(write, ast.Call) and (context.resolve(write.func) or "").startswith("torch.nn.init.")


def _changes(data: ast.Attribute, write: ast.AST, context: Context) -> list[Change]:
    tensor, statement = data.value, statement_of(data)
    value = context.value(tensor)
    bare = replace(data, "$x", x=tensor)
    if isinstance(statement, ast.AugAssign) and statement.target is data and not context.is_local(tensor):
        # `w -= g` would assign to `w`, which may be a global or a read-only attribute.
        if method := _OPERATORS.get(type(statement.op)):
            bare = replace(statement, f"$x.{method}($value)", x=tensor, value=statement.value)
        else:
            bare = replace(data, "$x[...]", x=tensor)
    sources = [
        each for each in find(statement, ast.expr) if not isinstance(parent(each), ast.expr) or _is_argument(each)
    ]
    is_detached = is_constant(value) and not any(context.value(each).grad for each in sources)
    is_whole = not isinstance(write, ast.Call) or (
        isinstance(statement, ast.Expr) and _ends_in_writes(write, statement)
    )
    if is_detached or (is_whole and (_is_init_call(write, context) or is_without_grad(data, context))):
        return [bare]
    if not is_whole or any(not _is_plain(call, context) for call in find(statement, ast.Call)):
        is_target = isinstance(statement, ast.AugAssign) and statement.target is data
        return [replace(data, "$x.detach()[...]" if is_target else "$x.detach()", x=tensor)]
    if isinstance(write, ast.Call) and parent(write) is statement and (init := _as_init(data, write, context)):
        return [init]
    return [bare, replace(statement, "with torch.no_grad():\n    $body", body=[statement])]


def _is_argument(node: ast.expr) -> bool:
    above = parent(node)
    return isinstance(above, ast.Call) and above.func is not node


def _ends_in_writes(write: ast.Call, statement: ast.Expr) -> bool:
    node = write
    while (called := method_call(node)) and vocabulary.is_in_place(called[0]):
        node = called[1]
    return statement.value is node


def _is_plain(call: ast.Call, context: Context) -> bool:
    """Whether the call does the same under `no_grad`: a project's function may run autograd itself."""
    name, method = context.resolve(call.func) or "", last_name(call.func) or ""
    if name:
        return name.startswith(("torch.", "math.", "numpy.", "builtins.")) and not name.startswith("torch.autograd")
    return method.rstrip("_") in vocabulary.TENSOR_METHODS or vocabulary.is_in_place(method)


def _as_init(data: ast.Attribute, call: ast.Call, context: Context) -> Change | None:
    if (method_call(data) or ("", None))[1] is not call:
        return None
    method, given = last_name(call.func), all_arguments(call)
    if method == "zero_" or (method == "fill_" and call.args and literal(call.args[0]) in (0, 1)):
        name = "ones_" if call.args and literal(call.args[0]) else "zeros_"
        return replace(call, f"torch.nn.init.{name}($x)", x=data.value)
    names = {"normal_": ("mean", "std"), "uniform_": (), "fill_": ()}.get(method or "")
    if names is None or any(each.arg not in names for each in call.keywords):
        return None
    name = "constant_" if method == "fill_" else method or ""
    return replace(call, f"torch.nn.init.{name}($x, $given)", x=data.value, given=given)
