import ast

from torchlift.api import (
    Context,
    Finding,
    Hindrance,
    Severity,
    block_of,
    find,
    insert_before,
    last_name,
    rule,
    statement_of,
)
from torchlift_codemods.compile._levers import step_fix
from torchlift_codemods.graph._selected import selection


@rule(after_run=[ast.FunctionDef])
def compile_same_size(function: ast.FunctionDef, context: Context) -> Finding | None:
    """The compiler does not know that two selections by one mask are equally long, and breaks where a loss asks.

    Where the step breaks at such a test, `torch._check` is tried before each call that takes two of them.
    """
    if Hindrance.BRANCH not in context.hindrances(function):
        return None
    calls = [each for each in find(function, ast.Call) if _takes_twins(each, context) and not _is_checked(each)]
    changes = [
        insert_before(statement_of(call), "torch._check($a.numel() == $b.numel())", a=call.args[0], b=call.args[1])
        for call in calls
    ]
    if not changes:
        return None
    fix = step_fix(changes, "selections of different sizes now raise, where they were broadcast", for_graph=True)
    return Finding("two selections by one mask have unrelated sizes for the compiler", Severity.GRAPH_BREAK, fix)


def _takes_twins(call: ast.Call, context: Context) -> bool:
    """Only as all that its statement computes, so that the check is made exactly when the call is."""
    if len(call.args) != 2 or getattr(statement_of(call), "value", None) is not call:
        return False
    first, second = (_masks(each, context) for each in call.args)
    return bool(first) and first == second


def _masks(node: ast.expr, context: Context) -> set[str]:
    """Of the selections that this variable may hold."""
    defined = context.definitions(node) if isinstance(node, ast.Name) else []
    return {ast.unparse(found[1]) for each in defined if (found := selection(each, context))}


def _is_checked(call: ast.Call) -> bool:
    statement = statement_of(call)
    earlier = block_of(statement)[: block_of(statement).index(statement)]
    return any(last_name(each.func) == "_check" for last in earlier[-1:] for each in find(last, ast.Call))
