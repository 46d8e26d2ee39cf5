import ast

from torchlift.api import Context, Finding, Hindrance, Severity, dotted, find, last_name, replace, rule
from torchlift_codemods.compile._levers import step_fix
from torchlift_codemods.graph._selected import selection


@rule(ast.FunctionDef, if_text="masked_select")
def compile_masked_select(function: ast.FunctionDef, context: Context) -> Finding | None:
    """`masked_select` fixes the sizes of its tensor, so that each new size is compiled again.

    In a function that recompiles for a size, indexing by the mask is tried, which picks the same elements.
    """
    if Hindrance.CHANGING_SIZE not in context.hindrances(function):
        return None
    calls = (each for each in find(function, ast.Call) if last_name(each.func) == "masked_select")
    changes = [
        replace(call, "$x[$mask.expand_as($x)]", x=found[0], mask=found[1])
        for call in calls
        if (found := selection(call, context)) and dotted(found[0])
    ]
    if not changes:
        return None
    fix = step_fix(changes, "takes the mask to be no larger than its tensor", for_graph=True)
    return Finding("`masked_select` fixes its tensor's sizes", Severity.GRAPH_BREAK, fix)
