import ast

from torchlift.api import Context, Cost, Finding, Severity, last_name, literal, parent, rule

_VARIABLE = "TORCHDYNAMO_SUPPRESS_ERRORS"


@rule(ast.Assign, ast.keyword, if_text="suppress_errors|SUPPRESS_ERRORS", cost=Cost.HIGH)
def graph_suppress_errors(node: ast.Assign | ast.keyword, context: Context) -> Finding | None:
    """With `suppress_errors`, a compiler that does not work falls back to eager mode, and nothing is compiled at all.

    It is usually set to hide "Cannot find a working triton". That is the machine's fault, not the code's:
    `torchlift doctor` names the cure.

    Reports:
        torch._dynamo.config.suppress_errors = True

    Leaves alone:
        torch._dynamo.config.suppress_errors = False
    """
    match node:
        case ast.Assign([ast.Attribute(config, "suppress_errors")], value):
            is_set = literal(value) is True and context.resolve(config) == "torch._dynamo.config"
        case ast.Assign([ast.Subscript(environment, ast.Constant(name))], value) if name == _VARIABLE:
            is_set = literal(value) == "1" and last_name(environment) == "environ"
        case ast.keyword("suppress_errors", value):
            call = parent(node)
            is_set = (
                literal(value) is True and context.resolve(getattr(call, "func", node)) == "torch._dynamo.config.patch"
            )
        case _:
            return None
    message = "`suppress_errors` hides a failing compiler, so nothing may be compiled; run `torchlift doctor`"
    return Finding(message, Severity.GRAPH_BREAK) if is_set else None
