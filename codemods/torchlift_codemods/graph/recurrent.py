import ast
from dataclasses import replace as changed

from torchlift.api import (
    Context,
    Cost,
    Finding,
    Proof,
    Severity,
    dotted,
    find,
    keyword,
    last_name,
    literal,
    parent,
    rule,
)
from torchlift_codemods._origins import class_around
from torchlift_codemods._shared import body_around
from torchlift_codemods.graph._dropout import KINDS, may_lose_dropout
from torchlift_codemods.graph._settings import setting_fix
from torchlift_codemods.graph._syntax import is_scripted

_LAYERS = tuple(f"torch.nn.{kind}" for kind in KINDS)
_OWN_OPTIONS = ("bidirectional", "batch_first", "num_layers")
UNROLLED = "applies to the whole process; the layer is unrolled, so each sequence length is compiled anew"


@rule(ast.Call, named=[*KINDS, "getattr"], cost=Cost.HIGH)
def graph_recurrent(built: ast.Call, context: Context) -> Finding | None:
    """The compiler leaves `nn.LSTM`, `nn.GRU` and `nn.RNN` out of the graph unless it is told otherwise.

    Once allowed, the layer is unrolled: each sequence length is compiled anew, and cuDNN's kernel may be faster. The
    unrolled layer has no dropout, so one that is given a rate is only reported. The setting reaches every such layer,
    so where any of them may have dropout, `migrate` keeps it only with your program or examples.

    Before:
        class Tagger(nn.Module):
            def __init__(self):
                super().__init__()
                self.reader = nn.GRU(4, 3)

            def forward(self, x):
                return self.reader(x)[0].tanh()
    After (unsafe):
        torch._dynamo.config.allow_rnn = True


        class Tagger(nn.Module):
            def __init__(self):
                super().__init__()
                self.reader = nn.GRU(4, 3)

            def forward(self, x):
                return self.reader(x)[0].tanh()
    """
    if looked_up := _chosen_by_name(built, context):
        built = looked_up
    elif context.resolve(built.func) not in _LAYERS:
        return None
    if context.project_has("allow_rnn"):
        return None
    targets = [ast.unparse(each) for each in getattr(parent(built), "targets", ())]
    owner = class_around(built)
    calls = (each for each in find(owner, ast.Call) if dotted(each.func) in targets) if owner else ()
    call = next((each for each in calls if context.may_be_compiled(each) and not is_scripted(each)), None)
    if call is None or any(
        last_name(each.func) == "pack_padded_sequence" for each in find(body_around(call), ast.Call)
    ):
        return None
    dropout = keyword(built, "dropout")
    if dropout is not None and literal(dropout) not in (0, NotImplemented):
        message = "a recurrent layer breaks the graph; leave it so, as `allow_rnn` would silently skip its dropout"
        return Finding(message, Severity.GRAPH_BREAK, at=call)
    fix = setting_fix("torch._dynamo.config.allow_rnn = True", call, UNROLLED)
    if may_lose_dropout(context):
        fix = changed(fix, note=f"{UNROLLED}, and dropout between layers is skipped", needs=Proof.REAL_INPUTS)
    return Finding("a recurrent layer breaks the graph", Severity.GRAPH_BREAK, fix, at=call)


def _chosen_by_name(lookup: ast.Call, context: Context) -> ast.Call | None:
    """The call in `getattr(nn, kind)(...)`, where its options or a test of `kind` show a recurrent layer."""
    built = parent(lookup)
    if not isinstance(built, ast.Call) or built.func is not lookup or len(lookup.args) != 2:
        return None
    if context.resolve(lookup.func) != "builtins.getattr" or context.resolve(lookup.args[0]) != "torch.nn":
        return None
    is_named = any(each.value in KINDS for each in find(body_around(built), ast.Constant))
    return built if is_named or any(each.arg in _OWN_OPTIONS for each in built.keywords) else None
