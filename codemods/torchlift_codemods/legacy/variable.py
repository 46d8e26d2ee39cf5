import ast

from torchlift.api import Context, Finding, Fix, Severity, parent, remove, rule, same_tree
from torchlift_codemods._shared import fix_by_evidence
from torchlift_codemods.legacy._wrapper import VARIABLE, obstacle, read_wrapper, unwrap, unwrapping


@rule(ast.Call, named=["Variable"])
def legacy_variable(call: ast.Call, context: Context) -> Finding | None:
    """`Variable(x)` breaks the graph under `torch.compile`, and has been a plain tensor since PyTorch 0.4.

    The wrapper detaches its argument. So it becomes `.detach()`, unless the argument cannot carry a gradient.

    Before:
        def loss(student: torch.Tensor, teacher: torch.Tensor):
            offset = Variable(torch.ones(1))
            return (student - Variable(teacher) + offset).pow(2).mean()
    After (safe):
        def loss(student: torch.Tensor, teacher: torch.Tensor):
            offset = torch.ones(1)
            return (student - teacher.detach() + offset).pow(2).mean()

    Before:
        def leaves(x: torch.Tensor):
            return Variable(x, requires_grad=True), Variable(torch.zeros(3), True)
    After (safe):
        def leaves(x: torch.Tensor):
            return x.detach().requires_grad_(), torch.zeros(3, requires_grad=True)

    A tensor that is filled from a graph is part of it, however it was made.

    Before:
        def frozen_copy(x: torch.Tensor):
            copy = torch.zeros_like(x)
            copy[0] = x[0]
            return Variable(copy) * x
    After (safe):
        def frozen_copy(x: torch.Tensor):
            copy = torch.zeros_like(x)
            copy[0] = x[0]
            return copy.detach() * x

    `Variable(None)` is an empty tensor, which no other spelling gives.

    Reports:
        def wrap(mask=None):
            return Variable(mask)
    """
    if context.resolve(call.func) != VARIABLE:
        return None
    wrapper = read_wrapper(call, context)
    if wrapper is None:
        return Finding("`Variable` breaks the graph; use `.detach()` and `.requires_grad_()`", Severity.GRAPH_BREAK)
    if wrapper.volatile is not None:
        return None
    if guard := _guard_around(call, context):
        message = "every tensor is a `Variable`, so this branch can only raise"
        return Finding(message, Severity.STYLE, Fix([remove(guard)]), at=guard)
    if reason := obstacle(wrapper, context):
        return Finding(reason, Severity.GRAPH_BREAK)
    result = unwrap(wrapper, context)
    fix = fix_by_evidence([unwrapping(call, result)], proven=result.proven)
    return Finding("`Variable` is a plain tensor now, and breaks the graph", Severity.GRAPH_BREAK, fix)


def _guard_around(call: ast.Call, context: Context) -> ast.If | None:
    """`if not isinstance(x, Variable): x = Variable(x)`, where `x` is never None."""
    match parent(parent(call) or call):
        case ast.If(ast.UnaryOp(ast.Not(), ast.Call(test, [tested, kind])), [ast.Assign([target], value)], []) as guard:
            is_wrap = value is call and same_tree(call.args, [tested]) and same_tree(target, tested)
            is_test = context.resolve(test) == "builtins.isinstance" and context.resolve(kind) == VARIABLE
            wrapper = read_wrapper(call, context)
            if is_wrap and is_test and wrapper and not obstacle(wrapper, context) and context.is_pure(tested):
                return guard
    return None
