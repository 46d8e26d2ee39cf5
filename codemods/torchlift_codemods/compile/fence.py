import ast

from torchlift.api import Context, Finding, Hindrance, Severity, decorate, rule
from torchlift_codemods.compile._levers import is_decorated, step_fix


@rule(after_run=[ast.FunctionDef])
def compile_fence(function: ast.FunctionDef, context: Context) -> Finding | None:
    """A function that cannot be traced splits into many small graphs, each compiled again for each new size.

    Where the step breaks in a call to a library, in NumPy's work or in a loop, `@torch.compiler.disable` is tried on
    that function. It is kept if the step then has fewer graphs, and as much of its work inside them.
    """
    if not context.hindrances(function) & {Hindrance.UNTRACEABLE, Hindrance.GIVEN_UP}:
        return None
    if is_decorated(function, "disable", "compile") or context.step_call(function):
        return None
    fix = step_fix([decorate(function, "torch.compiler.disable")], "it runs uncompiled", for_graph=True)
    return Finding(f"`{function.name}` cannot be traced", Severity.GRAPH_BREAK, fix)
