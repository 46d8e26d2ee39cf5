import ast

from torchlift.api import Context, Finding, Hindrance, rule
from torchlift_codemods.compile._levers import setting_for

_NOTE = "numbers that are read stay in the graph, and reading them still waits for the GPU"


@rule(after_run=[ast.FunctionDef])
def compile_scalars(function: ast.FunctionDef, context: Context) -> Finding | None:
    """Numbers that `.item()` and `.tolist()` read can stay in the graph, where no branch depends on them.

    Where the step breaks at such a read, `capture_scalar_outputs` is tried.
    """
    return setting_for(function, context, Hindrance.VALUE_READ, "capture_scalar_outputs = True", _NOTE)
