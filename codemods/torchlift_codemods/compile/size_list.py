import ast

from torchlift.api import Context, Finding, Fix, Kind, Severity, literal, replace, rule


@rule(ast.Call, named=["as_tensor"])
def compile_size_list(call: ast.Call, context: Context) -> Finding | None:
    """`torch.as_tensor([n, m])` fixes those sizes, so that the function is compiled again for each new one.

    With `--compile` it becomes `torch.tensor`, which makes the same tensor of a list and lets the sizes vary.
    """
    if not context.is_for_compiler or context.resolve(call.func) != "torch.as_tensor" or len(call.args) != 1:
        return None
    listed = call.args[0]
    items = [listed.elt] if isinstance(listed, ast.ListComp) else getattr(listed, "elts", [])
    varying = [each for each in items if literal(each) is NotImplemented]
    if not varying or not all(context.value(each).only(Kind.NUMBER) for each in varying):
        return None
    if not context.may_be_compiled(call):
        return None
    fix = Fix([replace(call.func, "torch.tensor")])
    return Finding("`torch.as_tensor` fixes the numbers in a list for the compiler", Severity.GRAPH_BREAK, fix)
