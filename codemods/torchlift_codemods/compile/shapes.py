import ast

from torchlift.api import Context, Finding, Hindrance, rule
from torchlift_codemods.compile._levers import setting_for

_NOTE = "sizes that depend on values stay in the graph, and finding them still waits for the GPU"


@rule(after_run=[ast.FunctionDef])
def compile_shapes(function: ast.FunctionDef, context: Context) -> Finding | None:
    """Selections by a mask and `nonzero` can stay in the graph, with a size that is only known when it runs.

    Where the step breaks at such an operation, `capture_dynamic_output_shape_ops` is tried.
    """
    return setting_for(function, context, Hindrance.DYNAMIC_SHAPE, "capture_dynamic_output_shape_ops = True", _NOTE)
