import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Severity,
    call_taking,
    code,
    last_name,
    literal,
    parent,
    replace,
    rule,
)
from torchlift_codemods._shared import receiver
from torchlift_codemods.graph._syntax import graph_fix, is_scripted

_TAKE_SIZES = ("repeat", "expand", "view", "reshape", "zeros", "ones", "new_zeros", "new_ones")


@rule(ast.Call, named=["randint"], if_text="random", cost=Cost.HIGH)
def graph_random_size(call: ast.Call, context: Context) -> Finding | None:
    """The compiler traces `random.randint` as a tensor, which cannot be a size or the bound of a slice.

    Inside `int` it is a number that is only known when the graph runs, and `torch._check` gives its range. The draws
    stay the same. Without `fullgraph=True`, this also needs `capture_scalar_outputs`.

    Before:
        import random
        def shifted(x: torch.Tensor):
            start = random.randint(0, 5)
            return x + torch.arange(x.size(-1) + 5).sin()[start : start + x.size(-1)]
    After (unsafe):
        def shifted(x: torch.Tensor):
            start = int(random.randint(0, 5))
            return x + torch.arange(x.size(-1) + 5).sin()[start : start + x.size(-1)]
    """
    match parent(call), call.args:
        case ast.Assign([ast.Name() as target]) as statement, [low, high] if not call.keywords:
            pass
        case _:
            return None
    if context.resolve(call.func) != "random.randint" or not context.may_be_compiled(call) or is_scripted(call):
        return None
    terms = [_term_around(each) for each in context.readers(target) or ()]
    sizes = [each for each in terms if (taker := call_taking(each)) and last_name(taker[0].func) in _TAKE_SIZES]
    if not sizes and not any(isinstance(parent(each), ast.Slice) for each in terms):
        return None
    changes = [replace(call, "int($draw)", draw=call)]
    if sizes and context.is_same_at(low, target) and context.is_same_at(high, target):
        template = "$n = int($draw)\ntorch._check($n >= $low)\ntorch._check($n <= $high)"
        changes = [replace(statement, template, n=code(target.id), draw=call, low=low, high=high)]
        changes += filter(None, (_as_expand(each, context) for each in sizes))
    fix = graph_fix(changes, "gives the same numbers")
    return Finding("a random integer that is used as a size breaks the graph", Severity.GRAPH_BREAK, fix)


def _term_around(node: ast.expr) -> ast.expr:
    while isinstance(above := parent(node), ast.BinOp | ast.UnaryOp):
        node = above
    return node


def _as_expand(size: ast.expr, context: Context) -> Change | None:
    """The backward pass of `repeat` asks whether a count is 1. A new axis that is only copied on can be expanded."""
    call = parent(size)
    source = receiver(call, "repeat") if call else None
    if not isinstance(call, ast.Call) or not isinstance(source, ast.Call) or not receiver(source, "unsqueeze"):
        return None
    others = [each for each in call.args if each is not size]
    if [literal(each) for each in source.args] != [call.args.index(size)] or any(literal(n) != 1 for n in others):
        return None
    takers = [call_taking(parent(each) or each) for each in context.readers(call) or ()]
    if not takers or not all(each and context.resolve(each[0].func) == "torch.cat" for each in takers):
        return None
    sizes = [each if each is size else code("-1") for each in call.args]
    return replace(call, "$x.expand($sizes)", x=source, sizes=sizes)
