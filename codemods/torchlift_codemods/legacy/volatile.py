import ast
from collections.abc import Iterator

from torchlift.api import (
    Change,
    Context,
    Finding,
    Fix,
    FixClass,
    Kind,
    Proof,
    Reference,
    Role,
    Severity,
    ancestors,
    block_of,
    call_taking,
    contains,
    dotted,
    find,
    function_of,
    last_name,
    literal,
    position,
    replace,
    rule,
    statement_of,
    vocabulary,
)
from torchlift_codemods._shared import body_around, fix_by_evidence, is_backward, is_without_grad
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
        if node.attr == "volatile" and context.value(node.value).probably(Kind.TENSOR):
            return Finding(f"{_MESSAGE}; use `torch.no_grad()` and `torch.is_grad_enabled()`", Severity.WRONG_RESULT)
        return None
    has_flag = len(node.args) > 2 or any(given.arg == "volatile" for given in node.keywords)
    wrapper = read_wrapper(node, context) if has_flag and context.resolve(node.func) == VARIABLE else None
    if wrapper is None or wrapper.volatile is None:
        return None
    if reason := obstacle(wrapper, context):
        return Finding(reason, Severity.GRAPH_BREAK)
    result = unwrap(wrapper, context)
    dropped = [unwrapping(node, result)]
    dependents = list(_dependents(node, context))
    is_always = literal(wrapper.volatile) is True
    trains = any(is_backward(call, context) for statement, _ in dependents for call in find(statement, ast.Call))
    computing = [each for each, computes in dependents if computes and not is_without_grad(each, context)]
    if is_without_grad(node, context) or (trains and is_always) or not (computing or _leaves(node, context)):
        return Finding("`volatile` has no effect", Severity.GRAPH_BREAK, fix_by_evidence(dropped, proven=result.proven))
    advice = "drops `volatile`: put the code that uses this value under `torch.no_grad()`"
    block = _block(computing, [each for each, _ in dependents], is_always, context) if computing else None
    if block is None or not (is_always or context.is_same_at(wrapper.volatile, block[0])):
        return Finding(_MESSAGE, Severity.WRONG_RESULT, Fix(dropped, FixClass.UNSAFE, advice))
    note = "what is computed from this value no longer records a graph"
    repair = Fix(_guarded(wrapper, block, dropped, context), FixClass.REPAIR, note, reference=Reference.SAME_VALUES)
    return Finding(_MESSAGE, Severity.WRONG_RESULT, repair, Fix(dropped, FixClass.UNSAFE, advice, Proof.REAL_INPUTS))


def _guarded(wrapper: Wrapper, block: list[ast.stmt], dropped: list[Change], context: Context) -> list[Change]:
    assert wrapper.volatile is not None
    if literal(wrapper.volatile) is not True:
        match wrapper.volatile:
            case ast.UnaryOp(ast.Not(), training):
                header, flag = "torch.is_grad_enabled() and bool($flag)", training
            case flag:
                header = "torch.is_grad_enabled() and not $flag"
        return [*dropped, replace(block, f"with torch.set_grad_enabled({header}):\n    $body", flag=flag, body=block)]
    readers = context.readers(wrapper.call) or []
    if wrapper.data and readers and all(call_taking(r) and any(contains(s, r) for s in block) for r in readers):
        dropped = [replace(wrapper.call, "$x", x=wrapper.data)]  # nothing is left for `.detach()` to do
    return [*dropped, replace(block, "with torch.no_grad():\n    $body", body=block)]


def _leaves(call: ast.Call, context: Context) -> bool:
    return any(use.role is Role.ESCAPE for use in context.uses(call))


def _dependents(call: ast.Call, context: Context) -> Iterator[tuple[ast.stmt, bool]]:
    """The statements that the flag used to spread to, each with whether it would record a graph."""
    first, function = statement_of(call), function_of(call)
    later = (each for each in find(body_around(call), ast.stmt) if position(each) >= position(first))
    volatile: set[str | None] = set()
    for statement in later:
        if function_of(statement) is not function or isinstance(statement, ast.FunctionDef | ast.ClassDef):
            continue
        own = [node for node in find(statement, ast.expr) if statement_of(node) is statement]
        stored = [node for node in own if isinstance(getattr(node, "ctx", None), ast.Store) and dotted(node)]
        reads = [node for node in own if node is call or (node not in stored and dotted(node) in volatile)]
        if reads:
            yield statement, any(_records_graph(read, context) for read in reads)
            volatile |= {dotted(node) for node in stored if _takes_from(node, reads)}
        elif any(statement in block_of(above) for above in (first, *ancestors(first)) if isinstance(above, ast.stmt)):
            volatile -= {dotted(node) for node in stored}


def _takes_from(target: ast.expr, reads: list[ast.expr]) -> bool:
    """In `a, b = f(a), g(b)`, each name has a source of its own."""
    match statement_of(target):
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values) and target in targets:
            return any(contains(values[targets.index(target)], read) for read in reads)
    return True


def _records_graph(read: ast.expr, context: Context) -> bool:
    """Whether the value goes into a call or an operation that may bring parameters in."""
    for above in ancestors(read):
        if isinstance(above, ast.stmt):
            return False
        if isinstance(above, ast.Call) and not contains(above.func, read):
            name = context.resolve(above.func) or ""
            is_method = last_name(above.func) in vocabulary.TENSOR_METHODS | {"append", "format", "update"}
            if name.startswith("torch.nn.") or context.value(above.func).probably(Kind.MODULE):
                return True
            if not name and not is_method:
                return True
        if isinstance(above, ast.BinOp | ast.Call) and context.value(above).is_tensor and context.value(above).grad:
            return True
    return False


def _block(
    computing: list[ast.stmt], dependents: list[ast.stmt], is_always: bool, context: Context
) -> list[ast.stmt] | None:
    """The shortest run of statements that holds all the computing, if autograd can be off throughout."""
    holders = (block_of(each) for each in (computing[0], *ancestors(computing[0])) if isinstance(each, ast.stmt))
    block = next(each for each in holders if all(any(contains(s, inner) for s in each) for inner in computing))
    indices = [index for index, each in enumerate(block) if any(contains(each, inner) for inner in computing)]
    start, end = indices[0], indices[-1] + 1
    while is_always and end < len(block) and block[end] in dependents and isinstance(block[end], ast.Return):
        end += 1
    run = block[start:end]
    if any(True for each in run for kind in (ast.Yield, ast.YieldFrom, ast.FunctionDef) for _ in find(each, kind)):
        return None
    if any(is_backward(call, context) for call in find(body_around(run[0]), ast.Call)) and is_always:
        calls = (call for each in run for call in find(each, ast.Call) if statement_of(call) not in dependents)
        if any(context.value(call).grad and context.value(call).may_be(Kind.TENSOR | Kind.UNKNOWN) for call in calls):
            return None
    return run
