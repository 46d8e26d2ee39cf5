import ast

from torchlift.api import (
    Certainty,
    Change,
    Context,
    Finding,
    Fix,
    FixClass,
    Reference,
    Role,
    Severity,
    Timing,
    find,
    last_name,
    literal,
    method_call,
    parent,
    replace,
    rule,
    same_tree,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import all_arguments, fix_by_evidence, guess, is_constant
from torchlift_codemods.legacy._data import tensor_certainty, writer
from torchlift_codemods.legacy._versions import is_plain_gradient, write_fix

_MESSAGE = "a write through `.data` bypasses autograd's checks, and tracing drops it"
_OPERATORS = {ast.Add: "add_", ast.Sub: "sub_", ast.Mult: "mul_", ast.Div: "div_"}


@rule(ast.Attribute, named=["data"])
def legacy_data_write(data: ast.Attribute, context: Context) -> Finding | None:
    """A write through `.data` bypasses autograd's checks, and tracing drops it.

    Autograd notices any other write, and raises if a pending backward pass needs the old values. None is pending in
    a constructor, or in an initialiser that is given to `Module.apply`.

    Before:
        class Head(nn.Linear):
            def __init__(self):
                super().__init__(4, 2)
                self.weight.data.normal_(0, 0.02)
                self.bias.data.fill_(0)
    After (safe):
        class Head(nn.Linear):
            def __init__(self):
                super().__init__(4, 2)
                nn.init.normal_(self.weight, 0, 0.02)
                nn.init.zeros_(self.bias)

    A write between training steps is unsafe: the code reads gradients, or no call in the project has a graph waiting.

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

    One that may come between a forward and its backward pass is only reported.

    Reports:
        def average(kept: nn.Linear, new: nn.Linear):
            kept.weight.data.lerp_(new.weight, 0.1)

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
    tensor = data.value
    method = last_name(write.func) if isinstance(write, ast.Call) else None
    if method in vocabulary.IN_PLACE_METADATA:
        return _lost_reshape(data, method, context) if method_call(data) else None
    changes = _changes(data, write, context)
    written = [use.node for use in context.uses(data) if use.role is Role.WRITE]
    fix = write_fix(changes, tensor, written or [data], context)
    if fix is None:
        return Finding(f"{_MESSAGE}; use `torch.no_grad()` if no backward pass is pending here, or it would raise")
    if certainty is Certainty.ASSUMED:
        return Finding(_MESSAGE, fix=guess(changes, f"`{context.source(tensor)}` is a tensor"))
    if fix.kind is FixClass.SAFE:
        fix = fix_by_evidence(changes, proven=certainty is Certainty.PROVEN)
    return Finding(_MESSAGE, fix=fix)


def _lost_reshape(data: ast.Attribute, method: str, context: Context) -> Finding | None:
    if any(same_tree(target, data) for target in getattr(statement_of(data), "targets", ())):
        return None
    name = context.source(data.value)
    message = f"`.data.{method}` changes a temporary, and leaves `{name}` as it was"
    if context.value(data.value).grad or context.timing(data) is Timing.BEFORE_BACKWARD:
        # Unlike a write to the tensor itself, this is allowed on a leaf, and autograd does not notice it.
        statement, call = statement_of(data), (method_call(data) or ("", None))[1]
        is_pure = context.is_pure(data.value)
        if not (is_pure and call and isinstance(statement, ast.Expr) and _ends_in_writes(call, statement)):
            return Finding(f"{message}; assign a new tensor instead", Severity.WRONG_RESULT)
        is_replaced = method == "set_" and statement.value is call and len(all_arguments(call)) == 1 and call.args
        written = call.args[0] if is_replaced and context.value(call.args[0]).is_tensor else statement.value
        change = replace(statement, "$x.data = $written", x=data.value, written=written)
    else:
        change = replace(data, "$x", x=data.value)
    fix = Fix([change], FixClass.REPAIR, f"`{name}` itself changes", reference=Reference.WRITES_LAND)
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
    has_no_graph = is_constant(value) or is_plain_gradient(tensor, context)
    is_detached = has_no_graph and not any(context.value(each).grad for each in sources)
    is_whole = not isinstance(write, ast.Call) or (
        isinstance(statement, ast.Expr) and _ends_in_writes(write, statement)
    )
    if is_detached or (is_whole and (_is_init_call(write, context) or context.is_without_grad(data))):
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
    if (method_call(data) or ("", None))[1] is not call or last_name(data.value) == "grad":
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
