import ast

from torchlift.api import (
    Context,
    Finding,
    Fix,
    FixClass,
    Severity,
    dotted,
    find,
    function_of,
    literal,
    parent,
    replace,
    rule,
)
from torchlift_codemods.graph._conditions import is_random_draw
from torchlift_codemods.graph._syntax import is_scripted

_MESSAGE = "a random choice breaks the graph even where its rate is 0"


@rule(ast.Compare, if_text=r"rand|uniform\(")
def compile_zero_rate(choice: ast.Compare, context: Context) -> Finding | None:
    """LayerDrop and stochastic depth compare a random number with a rate, and break the graph even if that is 0.

    With `--compile`, the rate is tested first. Eager runs draw the same numbers as before.
    """
    match choice:
        case ast.Compare(draw, [ast.Lt()], [rate]) | ast.Compare(rate, [ast.Gt()], [draw]) if context.is_for_compiler:
            pass
        case _:
            return None
    above = parent(choice)
    is_conjoined = isinstance(above, ast.BoolOp) and isinstance(above.op, ast.And)
    test = above if isinstance(above, ast.BoolOp) and is_conjoined else choice
    name = dotted(rate) or ""
    if not isinstance(parent(test), ast.If) or not name.startswith("self.") or _is_tested(rate, test):
        return None
    if is_random_draw(draw, context):
        guard = f"({name} > 0 or not torch.compiler.is_compiling())"
    elif isinstance(draw, ast.Name) and _is_uniform(context.definition(draw), context):
        guard = f"{name} > 0"
    else:
        return None
    if not context.may_be_compiled(choice) or is_scripted(choice) or _is_guarded_above(rate, test):
        return None
    parts = {f"part{index}": each for index, each in enumerate(getattr(test, "values", [choice]))}
    template = " and ".join(f"{guard} and ${hole}" if each is choice else f"${hole}" for hole, each in parts.items())
    fix = Fix([replace(test, template, **parts)], FixClass.UNSAFE, "with a rate above 0 it still breaks")
    return Finding(_MESSAGE, Severity.GRAPH_BREAK, fix)


def _is_uniform(node: ast.expr | None, context: Context) -> bool:
    if not isinstance(node, ast.Call):
        return False
    name = context.resolve(node.func)
    is_unit = name in ("random.uniform", "numpy.random.uniform") and [*map(literal, node.args)] == [0, 1]
    return is_unit or name == "torch.rand" or is_random_draw(node, context)


def _is_tested(rate: ast.expr, test: ast.expr) -> bool:
    return sum(dotted(each) == dotted(rate) for each in ast.walk(test) if isinstance(each, ast.Attribute)) > 1


def _is_guarded_above(rate: ast.expr, test: ast.expr) -> bool:
    """An earlier test in the function, such as `if self.rate == 0: return x`, has most likely seen to it."""
    function = function_of(test)
    earlier = (each.test for each in find(function, ast.If) if each.lineno < test.lineno) if function else ()
    return any(dotted(each) == dotted(rate) for other in earlier for each in find(other, ast.Attribute))
