import ast

from torchlift.api import (
    Change,
    Code,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Severity,
    ancestors,
    block_of,
    call_taking,
    code,
    find,
    literal,
    parent,
    replace,
    rule,
    same_tree,
    statement_of,
)
from torchlift_codemods._shared import is_constant, receiver
from torchlift_codemods.graph._conditions import is_tensor, may_read_tensor, tensor_behind
from torchlift_codemods.graph._dtypes import FLOAT_BESIDE, dtype_of
from torchlift_codemods.graph._messages import is_message, log_of
from torchlift_codemods.graph._numbers import MATH, Adapted, adaptations, math_function
from torchlift_codemods.graph._settings import captured_scalar
from torchlift_codemods.graph._syntax import builtin, graph_fix, operation


@rule(ast.Call, named=["item", "float", "int", "nonzero", "tolist", *MATH], cost=Cost.HIGH)
def graph_item(call: ast.Call, context: Context) -> Finding | None:
    """Reading a tensor into a Python number splits the graph, and waits for the GPU.

    Where the number is a count, or goes straight back to tensors of its own dtype, the tensor can stay. It is detached,
    since the number was a constant: merely dropping `.item()` would let gradients through.

    Before:
        def normalised(x: torch.Tensor, mask: torch.Tensor):
            count = (mask > 0).sum().item()
            return x / x.abs().max().item() / max(count, 1)
    After (unsafe):
        def normalised(x: torch.Tensor, mask: torch.Tensor):
            count = (mask > 0).sum()
            return x / x.abs().max().detach() / count.clamp(min=1)

    Python computes with doubles and unbounded integers, where a half or uint8 tensor would overflow. Such a number
    stays a number, and the compiler is told to keep it in the graph.

    Before:
        def rescaled(x: torch.Tensor):
            return x / (x.abs().max().item() + 1) ** 2
    After (unsafe):
        torch._dynamo.config.capture_scalar_outputs = True


        def rescaled(x: torch.Tensor):
            return x / (x.abs().max().item() + 1) ** 2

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
    adapted = adaptations(number, context)
    if adapted is not None and _computes_the_same(number, adapted, context):
        fix = graph_fix([replace(number, tensor), *adapted.changes], "the number is now a 0-dim tensor")
        return Finding(message, Severity.GRAPH_BREAK, fix)
    if adapted is not None and not adapted.steers and not _needs_math(number, adapted, context):
        return captured_scalar(message, call, context)
    # Of the numbers that decide a branch, only a count is worth this: its fractions would otherwise be float32.
    if adapted is not None and (not adapted.steers or _is_count(number, context)):
        if changes := _in_doubles(number, adapted, context):
            return Finding(message, Severity.GRAPH_BREAK, graph_fix(changes, "the number is now a float64 tensor"))
    if context.project_has("capture_scalar_outputs") and not (adapted and adapted.steers):
        return None
    if _is_logged_last(number):
        return None
    return Finding(f"{message}; keep it a tensor, or read it outside the compiled code", Severity.GRAPH_BREAK)


def _computes_the_same(number: ast.expr, adapted: Adapted, context: Context) -> bool:
    """Whether the tensor has the number's range and precision, and leaves the dtype of each result as it was."""
    read = tensor_behind(number, context)
    if _is_count(number, context):
        has_fractions = not all(context.value(each).is_discrete for each in (number, *adapted.computed))
        return not has_fractions and not any(map(_may_be_negative_power, adapted.computed))
    if read is None or adapted.computed:
        return False
    if builtin(number, context) == "float" and not context.value(read).is_floating:
        return False
    own = dtype_of(read, context).sources
    return all(own <= dtype_of(each, context).sources for each in adapted.partners.values())


def _is_count(number: ast.expr, context: Context) -> bool:
    read = tensor_behind(number, context)
    is_integer = context.value(read).dtype == "int64" if read else context.value(number).is_int
    return is_integer and math_function(number, context) is None


def _is_logged_last(number: ast.expr) -> bool:
    """As `graph-logged-item` leaves it, with nothing after it to split off."""
    statement = statement_of(number)
    block = block_of(statement)
    later = block[block.index(statement) : -1]
    computes = any(find(block[-1], ast.Call)) or any(find(block[-1], ast.BinOp))
    return isinstance(block[-1], ast.Return) and not computes and bool(later) and all(map(log_of, later))


def _may_be_negative_power(node: ast.expr) -> bool:
    """`2 ** -3` is a fraction for Python, and 0 for integer tensors."""
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Pow):
        return False
    power = literal(node.right)
    return not isinstance(power, int | float) or power < 0


def _needs_math(number: ast.expr, adapted: Adapted, context: Context) -> bool:
    """The compiler cannot trace the functions of `math` on a number that it does not know."""
    return any(math_function(each, context) for each in (number, *adapted.computed))


def _in_doubles(number: ast.expr, adapted: Adapted, context: Context) -> list[Change] | None:
    """Computes as Python did, and converts the result to the dtype that a float takes beside each tensor."""
    method = math_function(number, context)
    read = number.args[0] if method and isinstance(number, ast.Call) else tensor_behind(number, context)
    # What goes on into an element of a tensor is converted there.
    partners = {
        result: tensor for result, tensor in adapted.partners.items() if not _ends_in_an_element(result, tensor)
    }
    are_named = all(isinstance(each, ast.Name | ast.Attribute) for each in partners.values())
    are_floats = all(context.value(each).is_floating for each in partners)
    if read is None or not are_named or not are_floats:
        return None
    double = code(f"$x.double().{method}()" if method else "$x.double()", x=_constant(read, context))
    changes = [replace(number, double), *adapted.changes]
    for result, tensor in partners.items():
        assert isinstance(result, ast.expr)
        is_stored = isinstance(parent(result), ast.Assign)
        dtype = "$x.dtype" if is_stored or context.value(tensor).is_floating else FLOAT_BESIDE
        changes.append(replace(result, f"$result.to({dtype})", result=result, x=tensor))
    return changes


def _ends_in_an_element(result: ast.AST, partner: ast.expr) -> bool:
    """As in `totals[i] = totals[i] / 2 + result`."""
    match statement_of(result):
        case ast.Assign([ast.Subscript() as element]):
            return any(same_tree(each, element) for each in find(partner, ast.Subscript))
    return False


def _counted_in_a_tensor(call: ast.Call, context: Context) -> Finding | None:
    """`torch.arange(2, x.dim()).tolist()`."""
    made = receiver(call, "tolist")
    if not isinstance(made, ast.Call) or context.resolve(made.func) != "torch.arange" or made.keywords:
        return None
    if not context.may_be_compiled(call) or not all(context.value(each).is_int for each in made.args):
        return None
    change = replace(call, "list(range($given))", given=made.args)
    fix = Fix([change], FixClass.UNSAFE, "a range that runs backwards is empty")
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
    """In a test, a message or a tensor of items, the whole is what breaks the graph."""
    statement = statement_of(number)
    if isinstance(items := parent(number), ast.List | ast.Tuple) and (taker := call_taking(items)):
        if context.resolve(taker[0].func) == "torch.tensor" and all(receiver(each, "item") for each in items.elts):
            return True
    tests = (getattr(above, "test", None) for above in ancestors(number) if isinstance(above, ast.IfExp | ast.stmt))
    is_compared = isinstance(parent(number), ast.Compare | ast.UnaryOp | ast.BoolOp | ast.If | ast.Assert)
    is_tested = is_compared and any(test is number or test in ancestors(number) for test in tests if test)
    return (
        (is_tested and _is_plain_reading(number)) or isinstance(statement, ast.Raise) or is_message(statement, context)
    )


def _is_plain_reading(number: ast.expr) -> bool:
    return receiver(number, "item") is not None or getattr(getattr(number, "func", None), "id", "") == "float"
