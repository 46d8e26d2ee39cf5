import ast

from torchlift.api import Context, Cost, Finding, Severity, replace, rule, same_tree
from torchlift_codemods.graph._gradients import carries_gradient
from torchlift_codemods.graph._selected import selection
from torchlift_codemods.graph._shapes import shape_roots
from torchlift_codemods.graph._syntax import graph_fix, operation


@rule(ast.Call, named=["masked_select"], cost=Cost.HIGH)
def graph_second_selection(call: ast.Call, context: Context) -> Finding | None:
    """The compiler cannot differentiate a `masked_select` of what a mask has selected before, but it can an index.

    Before:
        def pull(scores: torch.Tensor):
            near = scores.masked_select(scores > 0)
            near = near.masked_select(near < 1)
            return near.sort()[0].sum()
    After (unsafe):
        def pull(scores: torch.Tensor):
            near = scores.masked_select(scores > 0)
            near = near[near < 1]
            return near.sort()[0].sum()
    """
    match selection(call, context):
        case (ast.Name() as vector, ast.Compare(left, [_], [limit]) as mask) if same_tree(left, vector):
            pass
        case _:
            return None
    # A limit with dimensions would be broadcast by one spelling, and refused by the other.
    if not _is_selected(context.definition(vector), context) or shape_roots(limit, context):
        return None
    if not carries_gradient(vector, context) or not context.may_be_compiled(call):
        return None
    fix = graph_fix([replace(call, "$x[$mask]", x=vector, mask=mask)], "the same elements are selected")
    return Finding("`masked_select` of a selection has no compiled backward pass", Severity.GRAPH_BREAK, fix)


def _is_selected(node: ast.expr | None, context: Context) -> bool:
    """Whether it is a selection, sorted or not."""
    if isinstance(node, ast.Subscript | ast.Attribute) and (found := operation(node.value, context)):
        if found.name == "sort":
            node = context.definition(found.first) or found.first
    return node is not None and selection(node, context) is not None
