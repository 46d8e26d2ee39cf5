import ast

from torchlift.api import Context, Finding, Severity, dotted, find, last_name, literal, replace, rule
from torchlift_codemods._origins import class_around
from torchlift_codemods.graph._gradients import carries_gradient
from torchlift_codemods.graph._syntax import graph_fix, is_scripted

_NOTE = "the buffer becomes another tensor, which code that kept the old one does not see"


@rule(ast.Assign, if_text=r"register_buffer\(")
def compile_buffer_data(statement: ast.Assign, context: Context) -> Finding | None:
    """Assigning a tensor of another shape or dtype to a buffer's `.data` breaks the graph.

    With `--compile`, the buffer itself is assigned to, where that removes a break. Checkpoints keep its key.
    """
    match statement.targets:
        case [ast.Attribute(ast.Attribute(ast.Name("self"), name) as buffer, "data")] if context.is_for_compiler:
            pass
        case _:
            return None
    owner = class_around(statement)
    calls = (each for each in find(owner, ast.Call) if dotted(each.func) == "self.register_buffer") if owner else ()
    if not any(each.args and literal(each.args[0]) == name for each in calls):
        return None
    if not context.may_be_compiled(statement) or is_scripted(statement):
        return None
    value = statement.value
    # Without a new tensor object, a later `requires_grad_()` or `resize_()` of the value would reach the buffer.
    is_own = last_name(value) == "data" or (context.is_fresh(value) and not carries_gradient(value, context))
    change = replace(statement, "$buffer = $x" if is_own else "$buffer = $x.detach()", buffer=buffer, x=value)
    return Finding(
        "assigning to a buffer's `.data` may break the graph", Severity.GRAPH_BREAK, graph_fix([change], _NOTE)
    )
