import ast
from itertools import pairwise

from torchlift.api import (
    Context,
    Drift,
    Finding,
    Fix,
    FixClass,
    Severity,
    ancestors,
    block_of,
    call_taking,
    find,
    function_of,
    last_name,
    parent,
    replace,
    rule,
    same_tree,
)
from torchlift_codemods.legacy._wrapper import VARIABLE


@rule(ast.Name, ast.Attribute, named=["Variable"])
def legacy_variable_type(node: ast.Name | ast.Attribute, context: Context) -> Finding | None:
    """A test for `Variable` gives the wrong answer under `torch.compile`, silently.

    `isinstance(x, Variable)` is true of every tensor in eager mode, and false when compiled.

    Before:
        def doubled(x: torch.Tensor):
            return x * 2 if isinstance(x, Variable) else x
    After (safe):
        def doubled(x: torch.Tensor):
            return x * 2 if isinstance(x, torch.Tensor) else x

    `type(x) == Variable` is never true today, so making it true again is a repair.

    Before:
        def doubled(x: torch.Tensor):
            return x * 2 if type(x) == Variable else x
    After (repair):
        def doubled(x: torch.Tensor):
            return x * 2 if isinstance(x, torch.Tensor) else x
    """
    above = parent(node)
    if not isinstance(node.ctx, ast.Load) or context.resolve(node) != VARIABLE:
        return None
    if isinstance(above, ast.Assign) or (isinstance(above, ast.Call) and above.func is node):
        return None
    match above:
        case ast.Attribute(_, "_execution_engine"):  # it has no other home
            return None
        case ast.Compare(ast.Call(function, [tested]), [ast.Eq() | ast.Is() | ast.NotEq() | ast.IsNot() as operator]):
            if context.resolve(function) == "builtins.type":
                negation = "" if isinstance(operator, ast.Eq | ast.Is) else "not "
                change = replace(above, f"{negation}isinstance($x, torch.Tensor)", x=tested)
                note = "tensors take the branch written for them again"
                sighting = context.seen(above, Drift.VARIABLE_TYPE)
                raises = (sighting and sighting.raises) or _descends_otherwise(above, tested, bool(negation))
                # No run of the original can make `is` true again, so there that is no reference.
                restores = Drift.VARIABLE_TYPE if isinstance(operator, ast.Eq | ast.NotEq) else None
                fix = Fix([change], FixClass.REPAIR, note, restores=restores)
                severity = Severity.CRASH if raises else Severity.WRONG_RESULT
                return Finding("no tensor has the type `Variable` any more", severity, fix, at=above)
    taker = call_taking(above if isinstance(above, ast.Tuple) else node)
    if taker and taker[1] == 1 and context.resolve(taker[0].func) == "builtins.isinstance":
        change = replace(node, "torch.Tensor")
        if isinstance(above, ast.Tuple) and any(context.resolve(each) == "torch.Tensor" for each in above.elts):
            others = [each for each in above.elts if each is not node]
            change = replace(above, "($types,)", types=others) if others[1:] else replace(above, "$t", t=others[0])
        return Finding("`isinstance(x, Variable)` is false under `torch.compile`", Severity.WRONG_RESULT, Fix([change]))
    if _is_annotation(node):
        return Finding("`Variable` is `torch.Tensor` now", Severity.STYLE, Fix([replace(node, "torch.Tensor")]))
    return Finding("`Variable` breaks the graph; use `torch.Tensor`, or `torch.detach` as a function", Severity.STYLE)


def _descends_otherwise(test: ast.Compare, tested: ast.expr, is_negated: bool) -> bool:
    """Whether the other branch calls the same function on each item, which ends in iterating over a scalar."""
    choice, function = parent(test), function_of(test)
    if function is None or not isinstance(choice, ast.If | ast.IfExp) or choice.test is not test:
        return False
    other = choice.body if is_negated else choice.orelse
    if not other and isinstance(choice, ast.If) and isinstance(choice.body[-1], ast.Return):
        other = block_of(choice)[block_of(choice).index(choice) + 1 :]
    branch: list[ast.AST] = [*other] if isinstance(other, list) else [other]
    if any(isinstance(each, ast.If | ast.IfExp) for each in branch):
        return False
    nodes = [each for part in branch for each in find(part, ast.AST)]
    iterates = any(isinstance(each, ast.For | ast.comprehension) and same_tree(each.iter, tested) for each in nodes)
    return iterates and any(isinstance(each, ast.Call) and last_name(each.func) == function.name for each in nodes)


def _is_annotation(node: ast.AST) -> bool:
    path = [node, *ancestors(node)]
    fields = ("annotation", "returns")
    return any(getattr(above, name, None) is below for below, above in pairwise(path) for name in fields)
