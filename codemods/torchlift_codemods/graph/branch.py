import ast
from dataclasses import replace as changed

from torchlift.api import (
    Change,
    Code,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Reference,
    Severity,
    code,
    find,
    insert_before,
    replace,
    rule,
    statement_of,
)
from torchlift_codemods.graph._arms import arms_of, condition_name, guarded_steps
from torchlift_codemods.graph._cond import cond_expression, cond_statements
from torchlift_codemods.graph._conditions import (
    as_tensor,
    is_random_draw,
    is_scalar_test,
    may_read_tensor,
    reads_tensor,
    same_draw,
    with_draw,
)
from torchlift_codemods.graph._earlier import check_guardable, exposed_before, tested_first
from torchlift_codemods.graph._early_exit import dropping_later_rounds
from torchlift_codemods.graph._fallback import with_fallback
from torchlift_codemods.graph._setters import picked_buffer
from torchlift_codemods.graph._state import undone_unless_due
from torchlift_codemods.graph._syntax import graph_fix, is_scripted
from torchlift_codemods.graph._where import Poisoned, PoisonedEarlier, Selection, Unfit, rewritten
from torchlift_codemods.graph.check import raises_only
from torchlift_codemods.graph.message import tells_only

_BOTH_RUN = "both arms now run"
_PICKED = "eager runs are as before; once compiled, what either arm keeps for later is made at once"
_UNDONE = "eager runs are as before; once compiled, the arm runs in every call, and its writes are undone"
_FALLBACK = "eager runs are as before; once compiled, the constant is a 0-dim tensor, and gives gradients of zero"
_ALL_ROUNDS = "eager runs are as before; once compiled, every round is traced and run, which may be slower"
_COND = (
    "eager runs are as before; once compiled, the arm not taken gets zero gradients, and the arms must give one dtype"
)


@rule(ast.If, ast.IfExp, ast.While, cost=Cost.HIGH)
def graph_branch(branch: ast.If | ast.IfExp | ast.While, context: Context) -> Finding | None:
    """A branch on a tensor's value breaks the graph.

    Cheap arms become `torch.where` if they have one shape and one dtype, and send gradients to the same tensors. Both
    then run, so each operand that could make a gradient NaN is replaced where its arm is not chosen. A guard against an
    empty mask goes. Other arms become `torch.cond`. Eager runs give that a Python bool, and so keep their speed, their
    dtypes and their gradients of None. Where only one arm uses an earlier logarithm, root or quotient, the test moves
    ahead of that, to guard its operand too.

    Before:
        def penalty(errors: torch.Tensor):
            drift = errors.mean()
            if drift > 0:
                return drift.sqrt()
            return drift * -0.1
    After (unsafe):
        def penalty(errors: torch.Tensor):
            drift = errors.mean()
            drift_is_positive = drift > 0
            return torch.where(drift_is_positive, torch.where(drift_is_positive, drift, 1).sqrt(), drift * -0.1)

    Before:
        def floored(x: torch.Tensor):
            y, low = x * 2, x < 0
            if low.any():
                y[low] = 0
            return y
    After (unsafe):
        def floored(x: torch.Tensor):
            y, low = x * 2, x < 0
            y[low] = 0
            return y

    Before:
        def refined(x: torch.Tensor, layer: nn.Linear):
            if x.mean() > 0:
                x = layer(x).sum(-1, keepdim=True) + x
            return x.relu()
    After (unsafe):
        def refined(x: torch.Tensor, layer: nn.Linear):
            is_positive = x.mean() > 0
            x = torch.cond(
                is_positive if torch.compiler.is_compiling() else bool(is_positive),
                lambda: layer(x).sum(-1, keepdim=True) + x,
                lambda: x.clone(),
                (),
            )
            return x.relu()

    Where one arm gives a scalar and the other a constant, only compiled runs take both.

    Before:
        def level(x: torch.Tensor, weights: torch.Tensor):
            if weights.sum() == 0:
                return 0
            return (x * weights).sum() / weights.sum()
    After (unsafe):
        def level(x: torch.Tensor, weights: torch.Tensor):
            is_zero = weights.sum() == 0
            if not torch.compiler.is_compiling() and is_zero:
                return 0
            return torch.where(is_zero, 0, (x * weights).sum() / torch.where(is_zero, 1, weights.sum()))

    An arm that only writes into a module's tensors, as one that initialises it on the first call, stays as it is for
    eager runs. The flag is still the buffer, so a loaded checkpoint is not initialised again.

    Before:
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.shift = nn.Parameter(torch.zeros(4))
                self.register_buffer("ready", torch.tensor(0))

            def forward(self, x):
                if self.ready.item() == 0:
                    self.shift.data.copy_(-x.mean(0))
                    self.ready.fill_(1)
                return x + self.shift
    After (unsafe):
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.shift = nn.Parameter(torch.zeros(4))
                self.register_buffer("ready", torch.tensor(0))

            def forward(self, x):
                if torch.compiler.is_compiling():
                    # A graph cannot branch, so this always runs, and is undone unless it was due.
                    is_due = self.ready == 0
                    earlier = [(tensor, tensor.detach().clone()) for tensor in (self.shift, self.ready)]
                    self.shift.data.copy_(-x.mean(0))
                    self.ready.fill_(1)
                    for tensor, value in earlier:
                        tensor.data.copy_(torch.where(is_due, tensor.data, value))
                elif self.ready.item() == 0:
                    self.shift.data.copy_(-x.mean(0))
                    self.ready.fill_(1)
                return x + self.shift

    With `--compile`, a `for` loop that ends in `if error < tolerance: break` runs all its rounds once compiled, and
    keeps the values of the round in which it would have stopped.

    Reports:
        def halved(x: torch.Tensor):
            while x.norm() > 1:
                x = x / 2
            return x.relu()

    Leaves alone:
        def flat(x: torch.Tensor):
            if x.size(0) > 1:
                x = x.mean(0)
            return x.flatten()
    """
    test = branch.test
    if not may_read_tensor(test, context) or not context.may_be_compiled(branch):
        return None
    draws = [each for each in find(test, ast.Call) if is_random_draw(each, context)]
    if not draws and not reads_tensor(test, context):
        return None
    if isinstance(branch, ast.If) and not draws and (raises_only(branch, context) or tells_only(branch, context)):
        return None
    message = f"a branch on {'a random number' if draws else 'the values of a tensor'} breaks the graph"
    if isinstance(branch, ast.While):
        # In torch 2.13 its gradients are wrong after no round, and where the first values need none.
        advice = "use a fixed number of rounds, or `torch.while_loop` where no gradient passes through"
        return Finding(f"a loop on the values of a tensor breaks the graph; {advice}", Severity.GRAPH_BREAK)
    condition = as_tensor(test, context)
    try:
        fix = _fix(branch, test, condition, context)
    except Poisoned:
        advice = "the arm not taken would make gradients NaN, so first keep its operands finite"
        return Finding(f"{message}; {advice}", Severity.GRAPH_BREAK)
    if fix is None:
        return Finding(
            f"{message}; use `torch.where` or `torch.cond`, with arms that write nothing", Severity.GRAPH_BREAK
        )
    if not draws or condition is None:
        return Finding(message, Severity.GRAPH_BREAK, fix)
    note = f"draws from torch's generator; {fix.note}"
    repair = changed(fix, kind=FixClass.REPAIR, note=note, reference=Reference.TORCH_DRAWS)
    same = same_draw(draws[0], context) if len(draws) == 1 and fix.kind is FixClass.UNSAFE else None
    exact = with_draw(condition, code("torch.as_tensor($draw, dtype=torch.float64)", draw=same)) if same else None
    return Finding(message, Severity.GRAPH_BREAK, repair, _fix(branch, test, exact, context) if exact else None)


def _fix(branch: ast.If | ast.IfExp, test: ast.expr, condition: Code | None, context: Context) -> Fix | None:
    """As if `test` were the branch's whole test. Raises Poisoned."""
    if condition is None:
        return _split(branch, context) if isinstance(branch, ast.If) else None
    name = condition_name(test, statement_of(branch), context)
    scalar = _without_dimensions(test, condition, context)
    selection = Selection(test, context, code(name))
    try:
        changes = [*_with_where(branch, selection, scalar, name), *selection.inner]
    except Unfit as unfit:
        is_plain = test is branch.test and reads_tensor(test, context) and not is_scripted(branch)
        if is_plain and isinstance(branch, ast.If) and (picking := with_fallback(branch, scalar, name, context)):
            return graph_fix(picking, _FALLBACK)
        if is_plain and isinstance(unfit, PoisonedEarlier) and isinstance(branch, ast.If):
            arms = arms_of(branch)
            if (
                arms
                and exposed_before(arms, context)
                and (by_cond := _with_cond(branch, test, condition, name, context))
            ):
                return graph_fix(by_cond, _COND)
        if isinstance(unfit, Poisoned):
            raise
        return None if is_scripted(branch) else _without_where(branch, test, condition, name, context)
    fix = graph_fix(changes, _BOTH_RUN if "$test" in "".join(selection.lines) else "the statement now always runs")
    if not selection.exposes_number:
        return fix
    note = "a Python number becomes a 0-dim tensor"
    return changed(fix, kind=FixClass.REPAIR, note=f"{note}; {fix.note}", reference=Reference.NUMBER_AS_TENSOR)


def _without_dimensions(test: ast.expr, condition: Code, context: Context) -> Code:
    return condition if is_scalar_test(test, context) else code("$test.squeeze()", test=condition)


def _without_where(
    branch: ast.If | ast.IfExp, test: ast.expr, condition: Code, name: str, context: Context
) -> Fix | None:
    if by_cond := _with_cond(branch, test, condition, name, context):
        return graph_fix(by_cond, _COND)
    if isinstance(branch, ast.If) and reads_tensor(test, context):
        scalar = _without_dimensions(test, condition, context)
        if test is branch.test and (picked := picked_buffer(branch, scalar, context)):
            return graph_fix([replace(branch, picked)], _PICKED)
        if (
            context.is_for_compiler
            and test is branch.test
            and (changes := dropping_later_rounds(branch, scalar, context))
        ):
            return graph_fix(changes, _ALL_ROUNDS)
        if undone := undone_unless_due(branch, scalar, context):
            return graph_fix([replace(branch, undone)], _UNDONE)
    return None


def _with_where(branch: ast.If | ast.IfExp, selection: Selection, condition: Code, name: str) -> list[Change]:
    """Raises Unfit."""
    if isinstance(branch, ast.If):
        if arms := guarded_steps(branch):
            selection.add_steps(arms.chosen, arms)
        elif arms := arms_of(branch):
            selection.add_arms(arms)
        else:
            raise Unfit
        return [replace(arms.whole, rewritten(selection, condition, name))]
    selection.lines.append(text := selection.select(branch.body, branch.orelse, branch))
    if text.count("$test") == 1 and not selection.is_guarded:
        return [replace(branch, text, test=condition, **selection.holes)]
    setup = _named(branch, condition, name, selection.context)
    if setup is None:
        raise Unfit
    return [setup, replace(branch, text, test=code(name), **selection.holes)]


def _with_cond(
    branch: ast.If | ast.IfExp, test: ast.expr, condition: Code, name: str, context: Context
) -> list[Change] | None:
    """Raises Poisoned."""
    if isinstance(branch, ast.IfExp):
        setup, call = (
            _named(branch, condition, name, context),
            cond_expression(name, branch.body, branch.orelse, branch, context),
        )
        return [setup, replace(branch, call)] if setup and call else None
    arms = arms_of(branch, may_nest=True)
    rest = cond_statements(name, arms, context) if arms else None
    if arms is None or rest is None:
        return None
    check_guardable(test, arms, context)
    exposed = exposed_before(arms, context)
    if not exposed:
        return [replace(arms.whole, f"{name} = $test\n{rest.template}", test=condition, **rest.holes)]
    if test is not branch.test or not reads_tensor(test, context):
        raise Poisoned
    scalar = _without_dimensions(test, condition, context)
    return [*tested_first(branch, arms, exposed, name, scalar, context), replace(arms.whole, rest)]


def _named(branch: ast.IfExp, condition: Code, name: str, context: Context) -> Change | None:
    """The condition, set just before the statement, if it could be worked out there."""
    is_movable = context.named(branch, name, always=True) is not None
    return insert_before(statement_of(branch), f"{name} = $test", test=condition) if is_movable else None


def _split(branch: ast.If, context: Context) -> Fix | None:
    """`if self.training and t > 0:` becomes two tests. The inner one is rewritten in the next round."""
    test = branch.test
    if branch.orelse or not isinstance(test, ast.BoolOp) or not isinstance(test.op, ast.And):
        return None
    *static, last = test.values
    condition = as_tensor(last, context)
    if condition is None or any(reads_tensor(each, context) for each in static):
        return None
    inner = None if isinstance(branch.body[-1], ast.Return) else _fix(branch, last, condition, context)
    if inner is None:
        return None
    holes = {f"part{index}": part for index, part in enumerate(static)}
    template = f"if {' and '.join(f'${name}' for name in holes)}:\n    if $last:\n        $body"
    return graph_fix([replace(branch, template, last=last, body=branch.body, **holes)], "the test is split in two")
