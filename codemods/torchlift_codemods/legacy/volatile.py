import ast
from itertools import chain

from torchlift.api import (
    Change,
    Context,
    Fate,
    Finding,
    Fix,
    FixClass,
    Kind,
    Proof,
    Reference,
    Severity,
    Step,
    ancestors,
    block_of,
    call_taking,
    contains,
    find,
    frames,
    function_of,
    last_name,
    literal,
    parent,
    position,
    remove,
    replace,
    rule,
    same_tree,
    statement_of,
    viewed,
)
from torchlift_codemods._shared import body_around, fix_by_evidence, receiver
from torchlift_codemods.legacy._volatility import Volatility, ends_graph
from torchlift_codemods.legacy._wrapper import VARIABLE, Wrapper, obstacle, read_wrapper, unwrap, unwrapping

_MESSAGE = "`volatile` no longer switches autograd off"


@rule(ast.Call, ast.Attribute, named=["Variable", "volatile"])
def legacy_volatile(node: ast.Call | ast.Attribute, context: Context) -> Finding | None:
    """`volatile=True` has no effect, so evaluation builds a graph and runs out of memory.

    The repair puts what is computed from the value under `torch.no_grad()`. `fix --unsafe` without `--repair`
    drops the flag and keeps today's behaviour.

    Before:
        def predict(model: nn.Module, batch: torch.Tensor):
            batch = Variable(batch, volatile=True)
            logits = model(batch)
            return logits.softmax(dim=1)
    After (repair):
        def predict(model: nn.Module, batch: torch.Tensor):
            with torch.no_grad():
                logits = model(batch)
                return logits.softmax(dim=1)

    The flag ended at `.data` and at `volatile = False`, so what follows those still trains. A statement that also
    uses another graph, as a loss does, is never included; nor is anything that the project backpropagates.

    Before:
        def classify(backbone: nn.Linear, head: nn.Linear, images: torch.Tensor):
            features = backbone(Variable(images, volatile=True))
            return head(Variable(features.data))
    After (repair):
        def classify(backbone: nn.Linear, head: nn.Linear, images: torch.Tensor):
            with torch.no_grad():
                features = backbone(images)
            return head(Variable(features.data))

    Where autograd is off already, the flag just goes.

    Before:
        @torch.no_grad()
        def predict(model: nn.Module, n: int):
            return model(Variable(torch.ones(n, n), volatile=True))
    After (safe):
        @torch.no_grad()
        def predict(model: nn.Module, n: int):
            return model(torch.ones(n, n))

    Reports:
        def freeze(x: torch.Tensor):
            x.volatile = True
    """
    if isinstance(node, ast.Attribute):
        return _attribute(node, context) if node.attr == "volatile" else None
    wrapper = _flagged(node, context)
    if wrapper is None or wrapper.volatile is None:
        return None
    if reason := obstacle(wrapper, context):
        return Finding(reason, Severity.GRAPH_BREAK)
    result = unwrap(wrapper, context)
    dropped = [unwrapping(node, result)]
    flag = wrapper.volatile
    volatility = Volatility(flag, context)
    steps = _reach(node, flag, context)
    computing = _computing(node, steps, context)
    backward = [step.node for step in steps if step.fate is Fate.BACKPROPAGATED]
    leaves = any(step.fate in (Fate.RETURNED, Fate.KEPT) for step in steps)
    # The old PyTorch refused a backward pass from a volatile value, so such code was written for one that ignores it.
    is_ignored = literal(flag) is True and any(_starts_from(each, volatility) for each in backward)
    if context.is_without_grad(node) or is_ignored or not (computing or leaves):
        return Finding("`volatile` has no effect", Severity.GRAPH_BREAK, fix_by_evidence(dropped, proven=result.proven))
    advice = "drops `volatile`: put the code that uses this value under `torch.no_grad()`"
    trains = any(literal(flag) is True or not _is_conditional(each, node) for each in backward)
    blocks = [] if trains else _blocks([each for each in computing if _is_sure(each, steps, volatility)], volatility)
    if not blocks or not all(context.is_same_at(flag, block[0]) for block in blocks):
        return Finding(_MESSAGE, Severity.WRONG_RESULT, Fix(dropped, FixClass.UNSAFE, advice, is_partial=True))
    note = "what is computed from this value no longer records a graph"
    repair = Fix(_guarded(wrapper, blocks, dropped, context), FixClass.REPAIR, note, reference=Reference.SAME_VALUES)
    fallback = Fix(dropped, FixClass.UNSAFE, advice, Proof.REAL_INPUTS, is_partial=True)
    return Finding(_MESSAGE, Severity.WRONG_RESULT, repair, fallback)


def _reach(wrapper: ast.Call, flag: ast.expr, context: Context) -> list[Step]:
    """Unlike a graph, the flag went through integers: from word indices into their embeddings."""

    def is_cut(node: ast.AST) -> bool:
        return ends_graph(node, context) or _is_guarded(node, flag)

    return list(context.influence(wrapper, is_cut, through_integers=True))


def _flagged(call: ast.Call, context: Context) -> Wrapper | None:
    has_flag = len(call.args) > 2 or any(given.arg == "volatile" for given in call.keywords)
    wrapper = read_wrapper(call, context) if has_flag and context.resolve(call.func) == VARIABLE else None
    return wrapper if wrapper and wrapper.volatile else None


def _attribute(node: ast.Attribute, context: Context) -> Finding | None:
    value, statement = context.value(node.value), statement_of(node)
    if isinstance(statement, ast.Assign) and statement.targets == [node] and literal(statement.value) is False:
        # It marks where the flag ended, so it stays until there is no graph left to end.
        has_flag = any(_flagged(call, context) for call in find(body_around(node), ast.Call))
        if not value.grad and not has_flag and value.may_be(Kind.TENSOR | Kind.UNKNOWN) and context.is_pure(node.value):
            fix = fix_by_evidence([remove(statement)], proven=not value.may_be(Kind.OBJECT))
            return Finding("`volatile` has no effect", Severity.STYLE, fix)
    if value.probably(Kind.TENSOR):
        return Finding(f"{_MESSAGE}; use `torch.no_grad()` and `torch.is_grad_enabled()`", Severity.WRONG_RESULT)
    return None


def _condition(flag: ast.expr) -> tuple[str, ast.expr]:
    """A template for when autograd stays on, and what fills it."""
    if isinstance(flag, ast.UnaryOp) and isinstance(flag.op, ast.Not):
        return "torch.is_grad_enabled() and bool($flag)", flag.operand
    return "torch.is_grad_enabled() and not $flag", flag


def _is_guarded(node: ast.AST, flag: ast.expr) -> bool:
    """Whether it is computed under the block that another wrapper with this flag has brought."""
    if not isinstance(node, ast.Call | ast.BinOp):
        return False
    headers = (item.context_expr for above in frames(node) if isinstance(above, ast.With) for item in above.items)
    switches = (each for each in headers if isinstance(each, ast.Call) and last_name(each.func) == "set_grad_enabled")
    tested = _condition(flag)[1]
    return any(same_tree(part, tested) for each in switches for part in find(each, type(tested)))


def _guarded(wrapper: Wrapper, blocks: list[list[ast.stmt]], dropped: list[Change], context: Context) -> list[Change]:
    assert wrapper.volatile is not None
    if literal(wrapper.volatile) is not True:
        condition, flag = _condition(wrapper.volatile)
        template = f"with torch.set_grad_enabled({condition}):\n    $body"
        return [*dropped, *(replace(block, template, flag=flag, body=block) for block in blocks)]
    inside = [statement for block in blocks for statement in block]
    dropped = [unwrapping(wrapper.call, unwrap(wrapper, context, inside))]
    return [*dropped, *(replace(block, "with torch.no_grad():\n    $body", body=block) for block in blocks)]


def _starts_from(backward: ast.AST, volatility: Volatility) -> bool:
    loss = receiver(backward, "backward")
    return loss is not None and volatility.holds(loss)


def _is_conditional(backward: ast.AST, wrapper: ast.Call) -> bool:
    """Whether the backward pass may be left out when the flag is set."""
    branches = (above for above in ancestors(backward) if isinstance(above, ast.If))
    return function_of(backward) is not function_of(wrapper) or any(not contains(each, wrapper) for each in branches)


def _computing(wrapper: ast.Call, steps: list[Step], context: Context) -> list[ast.stmt]:
    """The statements of the wrapper's function in which its value would start a graph."""
    function = function_of(wrapper)
    own = [step for step in steps if function_of(step.node) is function and contains(body_around(wrapper), step.node)]
    found = {statement_of(step.node) for step in own if _records(step, context)}
    return sorted((each for each in found if not context.is_without_grad(each)), key=position)


def _records(step: Step, context: Context) -> bool:
    node = step.node
    if step.fate is Fate.CALLED and isinstance(node, ast.Call):
        return not isinstance(parent(node), ast.Expr) or context.value(node.func).may_be(Kind.MODULE)
    if step.fate is not Fate.CARRIED:
        return False
    if (taker := call_taking(node)) and context.callee(taker[0]):
        return True
    operands = [node.left, node.right] if isinstance(node, ast.BinOp) else getattr(node, "args", [])
    return any(_may_be_weight(each, context) for each in operands)


def _may_be_weight(node: ast.expr, context: Context) -> bool:
    base = viewed(node)
    is_held = isinstance(base, ast.Attribute) or (isinstance(base, ast.Name) and not context.is_local(base))
    value = context.value(base)
    return value.grad and value.may_be(Kind.TENSOR) and (is_held or value.source is not None)


def _is_sure(statement: ast.stmt, steps: list[Step], volatility: Volatility) -> bool:
    """Whether the statement took a volatile value on every path, and used no other graph."""
    reached = (step.node for step in steps if step.fate is Fate.CARRIED and contains(statement, step.node))
    return any(map(volatility.holds, reached)) and volatility.allows(statement)


def _blocks(computing: list[ast.stmt], volatility: Volatility) -> list[list[ast.stmt]]:
    """As few runs of statements as hold all the computing, and nothing else that needs autograd."""
    if not computing:
        return []
    holders = (block_of(each) for each in chain(computing[:1], ancestors(computing[0])) if isinstance(each, ast.stmt))
    block = next(each for each in holders if all(any(contains(s, inner) for s in each) for inner in computing))
    found: list[list[ast.stmt]] = []
    run: list[ast.stmt] = []
    for statement in block[next(index for index, each in enumerate(block) if contains(each, computing[0])) :]:
        inner = [each for each in computing if contains(statement, each)]
        if not volatility.allows(statement):
            run = []
            found += [each for part in _by_block(inner) for each in _blocks(part, volatility)]
        elif inner and not run:
            run = [statement]
            found.append(run)
        elif inner or (run and _returns_it(statement, run, volatility)):
            run[:] = block[block.index(run[0]) : block.index(statement) + 1]
    return found


def _by_block(statements: list[ast.stmt]) -> list[list[ast.stmt]]:
    """Those of each arm of the compound statement that holds them all."""
    groups: dict[ast.stmt, list[ast.stmt]] = {}
    for each in statements:
        groups.setdefault(block_of(each)[0], []).append(each)
    return list(groups.values())


def _returns_it(statement: ast.stmt, run: list[ast.stmt], volatility: Volatility) -> bool:
    """A `return` of the result reads better inside the block, which it follows directly."""
    block = block_of(statement)
    is_next = block.index(statement) == block.index(run[-1]) + 1
    return (
        is_next
        and isinstance(statement, ast.Return)
        and statement.value is not None
        and volatility.holds(statement.value)
    )
