import ast

from torchlift.api import Context, Finding, Fix, FixClass, Severity, keyword, literal, parent, replace, rule
from torchlift_codemods._origins import origins

_DROPOUTS = ("torch.nn.functional.dropout", "torch.dropout")


@rule(ast.Call, named=["dropout"], if_text=r"setattr\(")
def legacy_dropout_alias(call: ast.Call, context: Context) -> Finding | None:
    """An idle dropout now returns its very input. Set on a module, that registers a parameter, and training raises.

    Before:
        class Dropped(nn.Module):
            def __init__(self):
                super().__init__()
                self.raw = nn.Parameter(torch.ones(1))
            def forward(self, x: torch.Tensor):
                setattr(self, "weight", nn.functional.dropout(self.raw, 0.5, training=self.training))
                return x * self.weight
    After (repair):
        class Dropped(nn.Module):
            def __init__(self):
                super().__init__()
                self.raw = nn.Parameter(torch.ones(1))
            def forward(self, x: torch.Tensor):
                setattr(self, "weight", nn.functional.dropout(self.raw, 0.5, training=self.training).clone())
                return x * self.weight
    """
    if context.resolve(call.func) not in _DROPOUTS or not call.args:
        return None
    training = call.args[2] if call.args[2:] else keyword(call, "training")
    if training is None or literal(training) is True:
        return None
    if not any(_is_set(each, context) for each in context.readers(call) or ()):
        return None
    if not any(_may_be_parameter(each, context) for each in origins(call.args[0], context)):
        return None
    fix = Fix([replace(call, "$x.clone()", x=call)], FixClass.REPAIR, "evaluating no longer adds a key to `state_dict`")
    return Finding("in evaluation this gives the parameter itself, after which training raises", Severity.CRASH, fix)


def _is_set(value: ast.expr, context: Context) -> bool:
    taker = parent(value)
    return isinstance(taker, ast.Call) and context.resolve(taker.func) == "builtins.setattr" and value in taker.args[2:]


def _may_be_parameter(made: ast.expr, context: Context) -> bool:
    return isinstance(made, ast.Call) and context.resolve(made.func) in ("builtins.getattr", "torch.nn.Parameter")
