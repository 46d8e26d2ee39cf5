import ast

from torchlift.api import Context, Finding, Fix, FixClass, Severity, dotted, find, last_name, parent, remove, rule
from torchlift_codemods._origins import class_around

_REGISTRATIONS = ("register_backward_hook", "register_full_backward_hook")


@rule(ast.Call, named=_REGISTRATIONS)
def graph_idle_hook(call: ast.Call, context: Context) -> Finding | None:
    """A backward hook breaks the graph at its layer, also one that returns nothing and so changes no gradient.

    Such a hook was probably meant to return what it computes. Only its owner knows whether to keep what the model
    does today, or what it was meant to do. `--compile` keeps today's results: the hook stays, and is not registered.

    Reports:
        class Offsets(nn.Module):
            def __init__(self):
                super().__init__()
                self.linear = nn.Linear(4, 4)
                self.linear.register_backward_hook(self.slow_down)

            @staticmethod
            def slow_down(module, grad_input, grad_output):
                grad_input = [each * 0.1 for each in grad_input]
    """
    hook = _hook(call.args[0], context) if len(call.args) == 1 and last_name(call.func) in _REGISTRATIONS else None
    if hook is None or not all(_is_idle(each, context) for each in hook.body):
        return None
    message = f"the hook `{hook.name}` returns nothing and writes nothing, so all that it does is break the graph"
    statement = parent(call)
    if context.is_for_compiler and isinstance(statement, ast.Expr):
        note = f"`{hook.name}` changed no gradient; if it was meant to, return them and register it again"
        return Finding(message, Severity.GRAPH_BREAK, Fix([remove(statement)], FixClass.UNSAFE, note))
    return Finding(f"{message}; return the new gradients, or remove it", Severity.GRAPH_BREAK)


def _hook(given: ast.expr, context: Context) -> ast.FunctionDef | None:
    """A method of the same class, which nothing else in the project defines or sets."""
    owner, name = class_around(given), last_name(given)
    if owner is None or dotted(given) != f"self.{name}":
        return None
    methods = [each for each in owner.body if isinstance(each, ast.FunctionDef) and each.name == name]
    if len(methods) != 1 or context.project_has(rf"(?s)def {name}\(.*def {name}\(|\.{name}\s*="):
        return None
    return methods[0] if all(last_name(each) == "staticmethod" for each in methods[0].decorator_list) else None


def _is_idle(statement: ast.stmt, context: Context) -> bool:
    if isinstance(statement, ast.Assign):
        calls = (context.resolve(each.func) for each in find(statement, ast.Call))
        is_plain = all(each in ("builtins.range", "builtins.len", "builtins.tuple") for each in calls)
        return is_plain and all(map(context.is_local, statement.targets))
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()):
            return True
    return False
