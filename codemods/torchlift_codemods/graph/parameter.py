import ast

from torchlift.api import Context, Cost, Finding, Severity, ancestors, function_of, rule
from torchlift_codemods.graph._settings import setting_fix
from torchlift_codemods.graph._syntax import is_scripted

_SETTING = "graph_break_on_nn_param_ctor"


@rule(ast.Call, named=["Parameter"], cost=Cost.HIGH)
def graph_parameter(made: ast.Call, context: Context) -> Finding | None:
    """A parameter that is made in every call breaks the graph, and an optimiser that was built earlier never sees it.

    That is most often a mistake, which only its owner can mend. Until then, the compiler can be told to trace it.

    Before:
        class Mixture(nn.Module):
            def __init__(self):
                super().__init__()
                self.shares = nn.Parameter(torch.ones(4))

            def forward(self, x):
                self.shares = nn.Parameter(self.shares.softmax(-1))
                return x * self.shares
    After (unsafe):
        torch._dynamo.config.graph_break_on_nn_param_ctor = False


        class Mixture(nn.Module):
            def __init__(self):
                super().__init__()
                self.shares = nn.Parameter(torch.ones(4))

            def forward(self, x):
                self.shares = nn.Parameter(self.shares.softmax(-1))
                return x * self.shares
    """
    # One under a test is set up once, and that is seldom all that its branch does.
    if getattr(function_of(made), "name", "") != "forward" or any(isinstance(each, ast.If) for each in ancestors(made)):
        return None
    if context.resolve(made.func) not in ("torch.nn.Parameter", "torch.nn.parameter.Parameter"):
        return None
    if not context.may_be_compiled(made) or is_scripted(made) or context.project_has(_SETTING):
        return None
    note = "applies to the whole process, and PyTorch calls this tracing fragile; the parameter still is not trained"
    fix = setting_fix(f"torch._dynamo.config.{_SETTING} = False", made, note)
    message = "a parameter that is made in every call breaks the graph, and no optimiser sees it"
    return Finding(message, Severity.GRAPH_BREAK, fix)
