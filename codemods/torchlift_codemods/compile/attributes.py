import ast

from torchlift.api import Context, Finding, Hindrance, rule
from torchlift_codemods.compile._levers import setting_for

_NOTE = "a module's integers may vary once they are seen to"


@rule(after_run=[ast.FunctionDef])
def compile_attributes(function: ast.FunctionDef, context: Context) -> Finding | None:
    """The compiler takes a module's integers to be constants, and compiles again whenever one changes.

    Where the step recompiles for an attribute that `graph-counter` could not make a buffer,
    `allow_unspec_int_on_nn_module` is tried.
    """
    return setting_for(function, context, Hindrance.CHANGING_ATTRIBUTE, "allow_unspec_int_on_nn_module = True", _NOTE)
