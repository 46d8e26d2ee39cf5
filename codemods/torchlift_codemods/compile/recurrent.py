import ast

from torchlift.api import Context, Finding, Hindrance, rule
from torchlift_codemods.compile._levers import setting_for
from torchlift_codemods.graph._dropout import may_lose_dropout
from torchlift_codemods.graph.recurrent import UNROLLED


@rule(after_run=[ast.FunctionDef])
def compile_recurrent(function: ast.FunctionDef, context: Context) -> Finding | None:
    """A recurrent layer whose class is an argument, or that is kept in a list, shows only when it is compiled.

    Where the graph breaks at one, `allow_rnn` is tried, unless a recurrent layer of the project may have dropout.
    """
    finding = setting_for(function, context, Hindrance.RECURRENT_LAYER, "allow_rnn = True", UNROLLED)
    return None if finding and may_lose_dropout(context) else finding
