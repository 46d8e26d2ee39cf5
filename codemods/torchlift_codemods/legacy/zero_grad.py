import ast

from torchlift.api import (
    Context,
    Drift,
    Finding,
    ancestors,
    block_of,
    contains,
    find,
    last_name,
    parent,
    root_of,
    rule,
    same_tree,
)
from torchlift_codemods._drift import Restoration, seen_here_or_at_twin
from torchlift_codemods._shared import all_arguments, is_backward, receiver, with_argument
from torchlift_codemods.legacy._optimisers import trained_by


@rule(ast.Call, named=["zero_grad"])
def legacy_zero_grad(call: ast.Call, context: Context) -> Finding | None:
    """`zero_grad()` sets gradients to None since PyTorch 2.0, so code that goes on to use them raises.

    An optimiser also skips such a parameter, where momentum and weight decay used to move it. Only a run shows that.

    Before:
        def nudged(x: torch.Tensor):
            layer = nn.Linear(1, 1)
            layer(x.view(-1, 1)).sum().backward()
            layer.zero_grad()
            for parameter in layer.parameters():
                parameter.grad.add_(1)
            return layer.bias.grad
    After (repair):
        def nudged(x: torch.Tensor):
            layer = nn.Linear(1, 1)
            layer(x.view(-1, 1)).sum().backward()
            layer.zero_grad(set_to_none=False)
            for parameter in layer.parameters():
                parameter.grad.add_(1)
            return layer.bias.grad
    """
    cleared = receiver(call, "zero_grad")
    if cleared is None or all_arguments(call):
        return None
    callee = context.callee(call)  # the project's own wrapper need not take the argument
    changes = [] if callee else [with_argument(call, "set_to_none=False")]
    repair = Restoration(Drift.ZEROED_GRADIENTS, changes, "the gradients are zeros again, not None")
    message = "`zero_grad` sets the gradients to None now, and they are used afterwards"
    if sighting := seen_here_or_at_twin(call, Drift.ZEROED_GRADIENTS, context):
        return repair.finding(message, context, raises=sighting.raises)
    return repair.crash(message) if not callee and _is_used_next(call, cleared, context) else None


def _is_used_next(call: ast.Call, cleared: ast.expr, context: Context) -> bool:
    statement = parent(call)
    if not isinstance(statement, ast.Expr):
        return False
    block = block_of(statement)
    for later in block[block.index(statement) + 1 :]:
        gradients = [each for each in find(later, ast.Attribute) if each.attr == "grad"]
        if any(is_backward(each, context) or last_name(each.func) == "step" for each in find(later, ast.Call)):
            return False
        if gradients:
            return all(_raises_on_none(each, later) for each in gradients) and any(
                _belongs(each.value, cleared, context) for each in gradients
            )
        if any(context.resolve(each.func) is None and not context.is_pure(each) for each in find(later, ast.Call)):
            return False  # it may run a backward pass
    return False


def _raises_on_none(gradient: ast.Attribute, statement: ast.stmt) -> bool:
    above = parent(gradient)
    is_used = isinstance(above, ast.Attribute | ast.Subscript | ast.BinOp | ast.AugAssign)
    return is_used and not any(isinstance(each, ast.Try) for each in (statement, *ancestors(gradient)))


def _belongs(parameter: ast.expr, cleared: ast.expr, context: Context) -> bool:
    """Whether this is a parameter of the module that was cleared, or of one that the optimiser trains."""
    sources = [parameter]
    for binding in context.bindings(parameter) if isinstance(parameter, ast.Name) else ():
        loop = next((each for each in ancestors(binding) if isinstance(each, ast.For | ast.comprehension)), None)
        if loop is not None and contains(loop.target, binding):
            sources.append(context.definition(loop.iter) or loop.iter)
    named = [each for source in sources for each in find(source, ast.expr)]
    if any(same_tree(each, owner) for each in named for owner in (cleared, *trained_by(cleared, context))):
        return True
    # A file with one thing to clear has one model.
    root = root_of(cleared)
    is_alone = all(same_tree(each.value, cleared) for each in find(root, ast.Attribute) if each.attr == "zero_grad")
    is_parameter = any(receiver(each, "parameters", "named_parameters") for each in named)
    return is_alone and is_parameter and not trained_by(cleared, context) and not context.value(cleared).source
