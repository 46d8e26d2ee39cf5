import ast

from torchlift.api import Context, Finding, Hindrance, rule
from torchlift_codemods.compile._levers import setting_for

_NOTE = "sizes are taken to vary from the first step on"


@rule(after_run=[ast.FunctionDef])
def compile_sizes(function: ast.FunctionDef, context: Context) -> Finding | None:
    """The compiler takes each size to be fixed until it changes, and then compiles again.

    Where the step recompiles for a size, `assume_static_by_default = False` is tried.
    """
    return setting_for(function, context, Hindrance.CHANGING_SIZE, "assume_static_by_default = False", _NOTE)
