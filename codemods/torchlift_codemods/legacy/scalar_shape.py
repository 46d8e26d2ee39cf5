import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Drift,
    Finding,
    Kind,
    Sighting,
    dotted,
    is_unpacking,
    keyword,
    last_name,
    literal,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods._drift import Restoration, seen_here_or_at_twin
from torchlift_codemods._layers import usual_rank
from torchlift_codemods._shared import is_sure, operands, receiver
from torchlift_codemods.legacy._losses import CLASSIFYING, loss_of, loss_operands

_MESSAGE = "this raises on a scalar, which had the shape `(1,)` before PyTorch 0.4"


@rule(ast.Call, cost=Cost.HIGH)
def legacy_scalar_shape(call: ast.Call, context: Context) -> Finding | None:
    """`torch.cat`, `len`, `backward` and the losses raise on a scalar, which had the shape `(1,)` before PyTorch 0.4.

    Before:
        def summed(x: torch.Tensor):
            parts = [row.sum() for row in x]
            return torch.cat(parts).mean()
    After (safe):
        def summed(x: torch.Tensor):
            parts = [row.sum() for row in x]
            return torch.stack(parts).mean()

    Before:
        def ascend(x: torch.Tensor):
            weight = torch.ones(1, requires_grad=True)
            score = (x * weight).mean()
            score.backward(torch.tensor([-1.0]))
            return weight.grad
    After (safe):
        def ascend(x: torch.Tensor):
            weight = torch.ones(1, requires_grad=True)
            score = (x * weight).mean()
            score.backward(torch.tensor([-1.0]).reshape_as(score))
            return weight.grad

    `migrate --run` finds the same fault in any other call.

    Leaves alone:
        def joined(x: torch.Tensor):
            return torch.cat([x.sum(0), x.mean(0)])
    """
    if sighting := seen_here_or_at_twin(call, Drift.SCALAR_AS_VECTOR, context):
        changes = _as_seen(call, sighting, context)
        note = "the scalars are taken to be scalars always, as they were in the run"
        return None if changes is None else Restoration(Drift.SCALAR_AS_VECTOR, changes, note).crash(_MESSAGE)
    if found := _as_inferred(call, context):
        note = "rests on what this project's calls pass"
        return Restoration(Drift.SCALAR_AS_VECTOR, [found[0]], note, is_exact=found[1]).crash(_MESSAGE)
    return None


def _as_inferred(call: ast.Call, context: Context) -> tuple[Change, bool] | None:
    """The change, and whether the ranks that it rests on are proven."""
    name = last_name(call.func)
    if name == "cat" and call.args and _joins_first_dimension(call) and context.resolve(call.func) == "torch.cat":
        part = context.value(call.args[0]).element
        if part is not None and part.is_tensor and part.rank == 0:
            return replace(call.func, "torch.stack"), is_sure(part)
    elif name == "backward" and (output := receiver(call, "backward")) and (gradient := _gradient(call)):
        ranks = context.value(output).rank, context.value(gradient).rank
        # Without a gradient of its own, `backward` shows only that there is one element.
        if ranks in ((0, 1), (1, 0)) and (change := _reshaped(output, gradient, ranks[0] == 0)):
            return change, dotted(output) is not None
    elif name in ("len", "size"):
        counted = _counted(call, context)
        made = (context.definition(counted) or counted) if counted else None
        is_reduced = isinstance(made, ast.Call) and last_name(made.func) in vocabulary.REDUCTIONS
        if counted and is_reduced and (value := context.value(counted)).is_tensor and value.rank == 0:
            return replace(call, "$x.numel()", x=counted), is_sure(value)
    elif (pair := loss_operands(call)) and _is_picked(pair[1], context) and loss_of(call, context, CLASSIFYING):
        if usual_rank(pair[1], context) == 0 and usual_rank(pair[0], context) == 2:
            is_proven = all(each.rank is not None and is_sure(each) for each in map(context.value, pair))
            return replace(pair[1], "$x.unsqueeze(0)", x=pair[1]), is_proven
    return None


def _is_picked(node: ast.expr, context: Context) -> bool:
    return isinstance(context.definition(node) or node, ast.Subscript)


def _as_seen(call: ast.Call, sighting: Sighting, context: Context) -> list[Change] | None:
    """None once the call is mended, and nothing where the scalar cannot be found among its arguments."""
    given = [*operands(call, context), *(each.value for each in call.keywords)]
    if any(_is_widened(each) for each in given) or last_name(call.func) in ("stack", "numel"):
        return None if _is_mended(call, sighting, context) else _widened(call, sighting, context)
    if is_unpacking(call):
        return []
    if sighting.operation == "cat" and context.resolve(call.func) == "torch.cat" and call.args:
        if not sighting.is_mixed and not any(sighting.shapes) and _joins_first_dimension(call):
            return [replace(call.func, "torch.stack")]
        return [replace(call.args[0], "torch.atleast_1d($parts)", parts=call.args[0])]
    if (output := receiver(call, "backward")) and (gradient := _gradient(call)):
        change = _reshaped(output, gradient, sighting.shapes[:1] == ((),))
        return [change] if change else None
    if counted := _counted(call, context):
        widened = replace(counted, "torch.atleast_1d($x)", x=counted)
        return [widened if sighting.is_mixed else replace(call, "$x.numel()", x=counted)]
    return _widened(call, sighting, context)


def _is_mended(call: ast.Call, sighting: Sighting, context: Context) -> bool:
    scalars = _scalars(call, sighting, context)
    return not scalars or all(map(_is_widened, scalars))


def _widened(call: ast.Call, sighting: Sighting, context: Context) -> list[Change]:
    template = "torch.atleast_1d($x)" if sighting.is_mixed else "$x.unsqueeze(0)"
    return [replace(each, template, x=each) for each in _scalars(call, sighting, context) if not _is_widened(each)]


def _scalars(call: ast.Call, sighting: Sighting, context: Context) -> list[ast.expr]:
    """The arguments that the run saw as scalars."""
    operation = sighting.operation
    if operation.endswith(("_loss", "cross_entropy", "_with_logits", "kl_div")):
        tensors = [*(loss_operands(call) or ())]
    elif operation == "embedding":
        tensors = call.args[:1]
    elif last_name(call.func) == operation:
        given = [*operands(call, context), *(each.value for each in call.keywords if each.arg != "dim")]
        if operation in ("gather", "index_select", "scatter", "scatter_") and not keyword(call, "dim"):
            del given[1]
        tensors = [each for each in given if context.value(each).may_be(Kind.TENSOR | Kind.BATCH | Kind.UNKNOWN)]
        if len(tensors) != len(sighting.shapes):
            return []
    else:
        return []
    return [each for each, shape in zip(tensors, sighting.shapes, strict=False) if not shape]


def _is_widened(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in ("unsqueeze", "atleast_1d")


def _joins_first_dimension(call: ast.Call) -> bool:
    dim = call.args[1] if call.args[1:] else keyword(call, "dim")
    return dim is None or literal(dim) in (0, -1)


def _gradient(call: ast.Call) -> ast.expr | None:
    return call.args[0] if call.args else keyword(call, "gradient")


def _reshaped(output: ast.expr, gradient: ast.expr, is_scalar: bool) -> Change | None:
    if receiver(gradient, "reshape_as", "reshape"):
        return None
    if dotted(output):
        return replace(gradient, "$g.reshape_as($x)", g=gradient, x=output)
    return replace(gradient, "$g.reshape(())" if is_scalar else "$g.reshape(1)", g=gradient)


def _counted(call: ast.Call, context: Context) -> ast.expr | None:
    """The `x` of `len(x)` or `x.size(0)`."""
    if len(call.args) != 1:
        return None
    if literal(call.args[0]) in (0, -1):
        return receiver(call, "size")
    return call.args[0] if last_name(call.func) == "len" and context.resolve(call.func) == "builtins.len" else None
