import ast

from torchlift.api import Context, Finding, Fix, FixClass, Kind, Severity, function_of, parent, replace, rule


@rule(ast.Attribute, named=["saved_variables", "require_grad", "masked_copy_"])
def api_attribute(node: ast.Attribute, context: Context) -> Finding | None:
    """`ctx.saved_variables` and `masked_copy_` have new names, and `require_grad` is a typo that sets nothing.

    Before:
        def freeze(model: nn.Module):
            for parameter in model.parameters():
                parameter.require_grad = False
    After (repair):
        def freeze(model: nn.Module):
            for parameter in model.parameters():
                parameter.requires_grad = False
    """
    if node.attr == "require_grad":
        value = context.value(node.value)
        if not isinstance(node.ctx, ast.Store) or value.may_be(Kind.MODULE | Kind.OBJECT):
            return None
        fix = Fix([replace(node, "$x.requires_grad", x=node.value)], FixClass.REPAIR, "the flag now takes effect")
        return Finding("`require_grad` is a typo for `requires_grad`, and sets nothing", Severity.WRONG_RESULT, fix)
    if node.attr == "masked_copy_":
        fix = Fix([replace(node, "$x.masked_scatter_", x=node.value)])
        return Finding("`masked_copy_` was removed; it is `masked_scatter_` now", Severity.CRASH, fix)
    function = function_of(node)
    owner = parent(function) if function else None
    if not isinstance(owner, ast.ClassDef) or not any(
        base.startswith("torch.autograd") for base in context.base_classes(owner)
    ):
        return None
    fix = Fix([replace(node, "$x.saved_tensors", x=node.value)])
    return Finding("`saved_variables` is deprecated, and breaks the graph", Severity.GRAPH_BREAK, fix)
