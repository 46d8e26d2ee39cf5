import ast

from torchlift.api import (
    Change,
    Code,
    Context,
    Finding,
    Fix,
    FixClass,
    Severity,
    block_of,
    code,
    find,
    frames,
    keyword,
    parent,
    remove,
    replace,
    rule,
    same_tree,
)
from torchlift_codemods._origins import stopped_with
from torchlift_codemods._shared import all_arguments, receiver
from torchlift_codemods.legacy._optimisers import modules_behind, trained_by

_MESSAGE = "an optimiser has changed weights that this backward pass still needs, which raises since PyTorch 1.5"
_KEEPS_WEIGHTS = "torch.autograd.graph.allow_mutation_on_saved_tensors"
_NOTE = "the step waits for this pass, which reaches only the parameters of the optimiser that follows it"


@rule(ast.Call, named=["backward"])
def legacy_early_step(call: ast.Call, context: Context) -> Finding | None:
    """An optimiser's step between two backward passes through one graph raises. It used to give wrong gradients.

    The step moves behind the second pass, which is held to its own parameters, so each steps on its own loss only.
    Where it cannot move, the passes go under `torch.autograd.graph.allow_mutation_on_saved_tensors()`.

    Before:
        def duel(x: torch.Tensor):
            maker, critic = nn.Linear(1, 1), nn.Linear(1, 1)
            making = torch.optim.SGD(maker.parameters(), lr=0.1)
            judging = torch.optim.SGD(critic.parameters(), lr=0.1)
            verdict = critic(maker(x.view(-1, 1))).mean()
            verdict.backward(retain_graph=True)
            judging.step()
            making.zero_grad()
            (-verdict).backward()
            making.step()
            return maker.weight, critic.weight
    After (repair):
        def duel(x: torch.Tensor):
            maker, critic = nn.Linear(1, 1), nn.Linear(1, 1)
            making = torch.optim.SGD(maker.parameters(), lr=0.1)
            judging = torch.optim.SGD(critic.parameters(), lr=0.1)
            verdict = critic(maker(x.view(-1, 1))).mean()
            verdict.backward(retain_graph=True)
            making.zero_grad()
            (-verdict).backward(inputs=[p for p in maker.parameters() if p.requires_grad])
            judging.step()
            making.step()
            return maker.weight, critic.weight

    A forward pass after the step uses the new weights, and is sound.

    Leaves alone:
        def duel(x, maker, critic, making, judging):
            forged = maker(x)
            critic(forged).mean().backward(retain_graph=True)
            judging.step()
            making.zero_grad()
            (-critic(forged).mean()).backward()
            making.step()
    """
    loss, statement = receiver(call, "backward"), parent(call)
    if loss is None or not isinstance(statement, ast.Expr) or _are_weights_kept(call, context):
        return None
    block = block_of(statement)
    before, after = block[: block.index(statement)], block[block.index(statement) + 1 :]
    passes = [each for each in before if _called(each, "backward")]
    steps = [each for each in before[before.index(passes[0]) :] if _called(each, "step")] if passes else []
    was_seen = stopped_with(call, "modified by an inplace operation", context)
    early = [each for each in steps if _spoils(each, passes, loss, context)]
    if was_seen and not early and not keyword(call, "inputs"):
        early = [each for each in steps if each in before[before.index(passes[-1]) :]]
    if not early:
        return None
    changes = _postponed(call, statement, early, before[before.index(early[0]) :], after, context)
    fix = Fix(changes, FixClass.REPAIR, _NOTE) if changes else _with_weights_kept(block, context)
    return Finding(_MESSAGE, Severity.CRASH, fix)


def _with_weights_kept(block: list[ast.stmt], context: Context) -> Fix | None:
    """Where no step can move, autograd copies what a step overwrites. The forward passes must be in this block."""
    last = max(index for index, each in enumerate(block) if _called(each, "backward"))
    forwards = (index for index, each in enumerate(block[:last]) if _builds_graph(each, context))
    first = next(forwards, None)
    if first is None or any(_called(each, "backward") for each in block[:first]):
        return None
    statements = block[first : last + 1]
    change = replace(statements, f"with {_KEEPS_WEIGHTS}():\n    $body", body=statements)
    return Fix([change], FixClass.REPAIR, "each backward pass uses the weights that its forward pass used")


def _builds_graph(statement: ast.stmt, context: Context) -> bool:
    calls = (each for each in find(statement, ast.Call) if not context.is_without_grad(each))
    return any(modules_behind(each, None, context, depth=0) for each in calls)


def _are_weights_kept(node: ast.AST, context: Context) -> bool:
    entered = (item.context_expr for above in frames(node) if isinstance(above, ast.With) for item in above.items)
    return any(context.resolve(getattr(each, "func", each)) == _KEEPS_WEIGHTS for each in entered)


def _called(statement: ast.stmt, method: str) -> ast.expr | None:
    return receiver(statement.value, method) if isinstance(statement, ast.Expr) else None


def _spoils(step: ast.stmt, passes: list[ast.stmt], loss: ast.expr, context: Context) -> bool:
    """Whether the loss was computed, before the step, with a module that the step changes."""
    optimiser = _called(step, "step")
    used = modules_behind(loss, step, context)
    if optimiser is None or not used:
        return False
    if trained := trained_by(optimiser, context):
        return not used.isdisjoint(map(ast.unparse, trained))
    if context.value(optimiser).source is not None:  # a scheduler, or an optimiser of loose tensors
        return False
    # It trains some module behind its own loss, whichever that is.
    own = _called([each for each in passes if each.lineno < step.lineno][-1], "backward")
    candidates = modules_behind(own, step, context) if own else set()
    return bool(candidates) and candidates <= used


def _postponed(
    call: ast.Call,
    statement: ast.stmt,
    early: list[ast.stmt],
    between: list[ast.stmt],
    after: list[ast.stmt],
    context: Context,
) -> list[Change]:
    waiting = [optimiser for each in early if (optimiser := _called(each, "step"))]
    following: list[ast.expr] = []
    for each in after:
        if _called(each, "backward"):
            break
        following += filter(None, [_called(each, "step")])
    if not following or any(_overlap(first, second, context) for first in waiting for second in following):
        return []
    if not all(each in early or _may_be_passed(each, waiting, following, context) for each in between):
        return []
    held: ast.expr | Code = call
    if not keyword(call, "inputs"):
        inputs = _parameters(following, call, context)
        held = code("$function($given, inputs=$inputs)", function=call.func, given=all_arguments(call), inputs=inputs)
    return [*map(remove, early), replace(statement, "\n".join(["$call", *map(ast.unparse, early)]), call=held)]


def _overlap(first: ast.expr, second: ast.expr, context: Context) -> bool:
    mine, theirs = ([each, *trained_by(each, context)] for each in (first, second))
    return any(same_tree(one, other) for one in mine for other in theirs)


def _may_be_passed(statement: ast.stmt, waiting: list[ast.expr], following: list[ast.expr], context: Context) -> bool:
    """Whether it neither needs the new weights nor touches the gradients that the step is yet to use."""
    if cleared := _called(statement, "zero_grad"):
        return any(_overlap(cleared, each, context) for each in following) or (
            all(trained_by(each, context) for each in waiting)
            and bool(trained_by(cleared, context))
            and not any(_overlap(cleared, each, context) for each in waiting)
        )
    if _called(statement, "backward"):
        return any(keyword(each, "inputs") for each in find(statement, ast.Call))
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr):
        return False
    return not any(modules_behind(each, None, context, depth=0) for each in find(statement, ast.Call))


def _parameters(optimisers: list[ast.expr], place: ast.AST, context: Context) -> Code:
    """`backward` raises on an input that is frozen."""
    modules = trained_by(optimisers[0], context, exactly=True) if len(optimisers) == 1 else []
    if len(modules) == 1 and context.is_same_at(modules[0], place):
        return code("[p for p in $module.parameters() if p.requires_grad]", module=code(ast.unparse(modules[0])))
    groups = code(" + ".join(f"{ast.unparse(each)}.param_groups" for each in optimisers))
    return code('[p for group in $groups for p in group["params"] if p.requires_grad]', groups=groups)
