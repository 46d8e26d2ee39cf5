import ast

from torchlift.api import Context, Finding, Hindrance, rule
from torchlift_codemods.compile._levers import setting_for

_NOTE = "sizes that are equal by chance may part later"


@rule(after_run=[ast.FunctionDef])
def compile_equal_sizes(function: ast.FunctionDef, context: Context) -> Finding | None:
    """The compiler takes two sizes that are equal at first to stay equal, and compiles again when they part.

    Where the step recompiles for that, `use_duck_shape = False` is tried.
    """
    module = "torch.fx.experimental._config"
    return setting_for(function, context, Hindrance.EQUAL_SIZES, "use_duck_shape = False", _NOTE, module)
