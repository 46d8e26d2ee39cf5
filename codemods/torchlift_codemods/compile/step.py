import ast

from torchlift.api import (
    Context,
    Finding,
    StepCall,
    decorate,
    dotted,
    find,
    insert_before,
    invariant_loop,
    last_name,
    position,
    replace,
    rule,
    same_tree,
)
from torchlift_codemods._shared import all_arguments, body_around, receiver
from torchlift_codemods.compile._levers import is_decorated, step_fix

_NOTE = "checkpoints keep their keys"


@rule(after_run=[ast.Call, ast.FunctionDef])
def compile_step(node: ast.Call | ast.FunctionDef, context: Context) -> Finding | None:
    """Compiles the calls that make up the training step, where timing shows that this pays.

    A module gets `model.compile()` before its loop, which leaves the keys of its checkpoints as they are. That method
    does nothing on torch's own modules, such as `nn.Sequential`, so the loop calls a compiled twin of those. A function
    gets `@torch.compile`, and so does the `forward` of a module that is not called in a loop.
    """
    kind = context.step_call(node)
    if kind is None:
        return None
    if isinstance(node, ast.FunctionDef):
        changes = [] if is_decorated(node, "compile") else [decorate(node, "torch.compile")]
    else:
        loop = invariant_loop(node.func)
        calls = [each for each in find(loop, ast.Call) if same_tree(each.func, node.func)] if loop else []
        if loop is None or node is not min(calls, key=position) or _is_compiled(node):
            return None
        if kind is StepCall.MODULE:
            changes = [insert_before(loop, "$module.compile()", module=node.func)]
        else:
            twin = context.unused_name([f"compiled_{last_name(node.func)}"], loop)
            changes = [insert_before(loop, f"{twin} = torch.compile($module)", module=node.func)]
            changes += [replace(each, f"{twin}($given)", given=all_arguments(each)) for each in calls]
    return Finding("the step is not compiled", fix=step_fix(changes, _NOTE, for_graph=False)) if changes else None


def _is_compiled(call: ast.Call) -> bool:
    compiled = (receiver(each, "compile") for each in find(body_around(call), ast.Call))
    return any(dotted(each) == dotted(call.func) for each in compiled if each)
