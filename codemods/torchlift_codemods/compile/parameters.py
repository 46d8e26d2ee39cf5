import ast

from torchlift.api import Context, Finding, Hindrance, rule
from torchlift_codemods.compile._levers import setting_for

_NOTE = "PyTorch calls this tracing fragile; compiled or not, an earlier optimiser never sees the parameter"


@rule(after_run=[ast.FunctionDef])
def compile_parameters(function: ast.FunctionDef, context: Context) -> Finding | None:
    """The compiler stops at `nn.Parameter(...)` unless it is told to trace that.

    Where a `forward` breaks at one, `graph_break_on_nn_param_ctor` is switched off and tried.
    """
    return setting_for(function, context, Hindrance.NEW_PARAMETER, "graph_break_on_nn_param_ctor = False", _NOTE)
