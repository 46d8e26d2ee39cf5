import ast

from torchlift.api import Certainty, Context, Cost, Finding, Fix, FixClass, Severity, code, replace, rule, vocabulary
from torchlift_codemods._shared import fix_by_evidence, is_in_forward
from torchlift_codemods.numpy._elementwise import RENAMED, elementwise, tensor_operand
from torchlift_codemods.numpy._operands import (
    Operand,
    is_dispatched,
    is_mixed,
    is_ready_for_numpy,
    needs_array,
    numpy_name,
)


@rule(ast.Call, named=[*vocabulary.NUMPY_ELEMENTWISE, "where"], cost=Cost.HIGH)
def numpy_elementwise(call: ast.Call, context: Context) -> Finding | None:
    """`np.exp(x)` and its like raise on a tensor that needs a gradient or is on the GPU.

    Compiled, they give an array where eager mode gives a tensor.

    Before:
        def soften(x: torch.Tensor):
            return np.exp(-np.abs(x)) + np.maximum(x, 0)
    After (safe):
        def soften(x: torch.Tensor):
            return (-x.abs()).exp() + x.clamp(min=0)

    Leaves alone:
        def perplexity(loss: torch.Tensor):
            return np.exp(loss.item()), np.exp(loss.detach().cpu())
    """
    operand = tensor_operand(call, context)
    if operand is None or is_dispatched(call, operand, context):
        return None
    name, value = numpy_name(call, context) or "", context.value(operand)
    if is_mixed(value) and value.certainty is Certainty.ASSUMED:  # a number in some calls; a tensor only by custom
        return None
    if all(is_ready_for_numpy(context.value(each)) or not context.value(each).is_tensor for each in call.args):
        if is_ready_for_numpy(value) and not is_in_forward(call, context):
            return None
    message = f"`np.{name}` raises on tensors that need a gradient or are on the GPU"
    severity = Severity.CRASH if value.grad else Severity.GRAPH_BREAK
    spelled, named = elementwise(call, context), Operand(operand, context)
    if spelled is None and is_mixed(value) and len(call.args) == 1 and not call.keywords and (x := named.repeatable()):
        method = RENAMED.get(name, name)
        spelled = code(f"$x.{method}() if torch.is_tensor($x) else $function($x)", x=x, function=call.func)
    if spelled is None or (name == "where" and needs_array(call, context)):
        return Finding(f"{message}; use torch's function, with tensors for all of its arguments", severity)
    changes = [*named.setup, replace(call, spelled)]
    if name == "where":
        return Finding(
            message, severity, Fix(changes, FixClass.UNSAFE, "the result is a tensor, and passes gradients on")
        )
    return Finding(message, severity, fix_by_evidence(changes, proven=value.is_proven or is_mixed(value)))
