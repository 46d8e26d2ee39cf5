import ast

from torchlift.api import Code, Context, Cost, Finding, Severity, ancestors, code, parent, replace, rule, statement_of
from torchlift_codemods._shared import is_constant, receiver
from torchlift_codemods.graph._conditions import is_tensor, may_read_tensor, tensor_behind
from torchlift_codemods.graph._messages import is_message
from torchlift_codemods.graph._numbers import MATH, adaptations, math_function
from torchlift_codemods.graph._syntax import builtin, graph_fix, operation


@rule(ast.Call, named=["item", "float", "int", "nonzero", "tolist", *MATH], cost=Cost.HIGH)
def graph_item(call: ast.Call, context: Context) -> Finding | None:
    """Reading a tensor into a Python number splits the graph, and waits for the GPU.

    Where the number only goes back into tensor arithmetic, the tensor can stay. It is detached, since the number was a
    constant: merely dropping `.item()` would let gradients through.

    Before:
        def normalised(x: torch.Tensor, mask: torch.Tensor):
            count = (mask > 0).sum().item()
            return x / x.abs().max().item() / max(count, 1)
    After (unsafe):
        def normalised(x: torch.Tensor, mask: torch.Tensor):
            count = (mask > 0).sum()
            return x / x.abs().max().detach() / count.clamp(min=1)

    Reports:
        def leading(x: torch.Tensor, lengths: torch.Tensor):
            return x[: lengths.max().item()].relu()

    Leaves alone:
        def train(model: nn.Module, x: torch.Tensor):
            loss = model(x).sum()
            loss.backward()
            return loss.item()
    """
    if getattr(call.func, "attr", "") == "tolist":
        return _counted_in_a_tensor(call, context)
    found = _reading(call, context)
    if found is None or _belongs_to_another_rule(found[0], context):
        return None
    number, tensor = found
    message = f"`{context.source(number)}` reads a tensor into Python, which breaks the graph"
    changes = adaptations(number, context)
    if changes is None:
        return Finding(f"{message}; keep it a tensor, or read it outside the compiled code", Severity.GRAPH_BREAK)
    note = "the number is now a 0-dim tensor, with its tensor's device and precision"
    return Finding(message, Severity.GRAPH_BREAK, graph_fix([replace(number, tensor), *changes], note))


def _counted_in_a_tensor(call: ast.Call, context: Context) -> Finding | None:
    """`torch.arange(2, x.dim()).tolist()`."""
    made = receiver(call, "tolist")
    if not isinstance(made, ast.Call) or context.resolve(made.func) != "torch.arange" or made.keywords:
        return None
    if not context.may_be_compiled(call) or not all(context.value(each).is_int for each in made.args):
        return None
    fix = graph_fix([replace(call, "list(range($given))", given=made.args)], "a range that runs backwards is empty")
    return Finding("numbers that pass through a tensor depend on data for the compiler", Severity.GRAPH_BREAK, fix)


def _reading(call: ast.Call, context: Context) -> tuple[ast.expr, Code] | None:
    """The expression that is a number, and the tensor to put in its place."""
    if getattr(call.func, "attr", "") == "nonzero":
        counted = _count(call)
        found = operation(call, context) if counted and context.may_be_compiled(call) else None
        return (counted, code("$x.count_nonzero()", x=found.first)) if counted and found and found.is_bare else None
    if receiver(call, "item"):
        tensor = tensor_behind(call, context) if not call.args and context.may_be_compiled(call) else None
        return (call, _constant(tensor, context)) if tensor else None
    if len(call.args) != 1 or not may_read_tensor(call.args[0], context) or not context.may_be_compiled(call):
        return None
    given, method = call.args[0], math_function(call, context) or builtin(call, context)
    if method is None or not is_tensor(given, context):
        return None
    value = context.value(given)
    is_as_asked = (method == "float" and value.is_floating) or (method == "int" and value.is_integral)
    cast = "long" if method == "int" else method
    return call, code("$x" if is_as_asked else f"$x.{cast}()", x=_constant(given, context))


def _count(call: ast.Call) -> ast.expr | None:
    """`len(call)`, `call.size(0)`, `call.size()[0]` or `call.shape[0]`."""
    for above in list(ancestors(call))[:3]:
        match above:
            case (
                ast.Call(ast.Name("len"), [inner])
                | ast.Call(ast.Attribute(inner, "size"), [ast.Constant(0)])
                | ast.Subscript(ast.Attribute(inner, "shape") | ast.Call(ast.Attribute(inner, "size")), ast.Constant(0))
            ) if inner is call:
                return above
    return None


def _constant(tensor: ast.expr, context: Context) -> Code:
    value = context.value(tensor)
    # What is not a new tensor may be written to later, which the number would not have followed.
    copied = "" if context.is_fresh(tensor) or context.is_private(tensor) or _is_used_at_once(tensor) else ".clone()"
    return code(
        f"$x{'' if is_constant(value) else '.detach()'}{'' if value.rank == 0 else '.squeeze()'}{copied}", x=tensor
    )


def _is_used_at_once(tensor: ast.expr) -> bool:
    reading = next(above for above in ancestors(tensor) if isinstance(above, ast.Call))
    return not isinstance(parent(reading), ast.Assign)


def _belongs_to_another_rule(number: ast.expr, context: Context) -> bool:
    """In a test or a message, the whole statement is what breaks the graph."""
    statement = statement_of(number)
    tests = (getattr(above, "test", None) for above in ancestors(number) if isinstance(above, ast.IfExp | ast.stmt))
    is_compared = isinstance(parent(number), ast.Compare | ast.UnaryOp | ast.BoolOp | ast.If | ast.Assert)
    is_tested = is_compared and any(test is number or test in ancestors(number) for test in tests if test)
    return (
        (is_tested and _is_plain_reading(number)) or isinstance(statement, ast.Raise) or is_message(statement, context)
    )


def _is_plain_reading(number: ast.expr) -> bool:
    return receiver(number, "item") is not None or getattr(getattr(number, "func", None), "id", "") == "float"
