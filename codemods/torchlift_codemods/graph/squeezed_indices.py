import ast

from torchlift.api import Context, Finding, Severity, block_of, last_name, literal, remove, replace, rule, same_tree
from torchlift_codemods._shared import receiver
from torchlift_codemods.graph._syntax import graph_fix, operation


@rule(ast.If, if_text=r"nonzero\(|argwhere\(")
def graph_squeezed_indices(branch: ast.If, context: Context) -> Finding | None:
    """A vector's nonzero places, once squeezed, have no dimension if there is just one, so code tests for that.

    The compiler cannot follow such a test. Where only the last dimension is squeezed, there is no need for it.

    Before:
        def rows(x: torch.Tensor):
            kept = (x.flatten() > 1).nonzero().squeeze()
            if kept.numel() == 1:
                kept = kept.unsqueeze(0)
            return x.flatten()[kept]
    After (unsafe):
        def rows(x: torch.Tensor):
            kept = (x.flatten() > 1).nonzero().squeeze(1)
            return x.flatten()[kept]
    """
    match branch:
        case ast.If(test, [ast.Assign([ast.Name() as name], restored)], []):
            if not _finds_one(test, name) or not _is_vector_of(restored, name, context):
                return None
        case _:
            return None
    block = block_of(branch)
    match block[: block.index(branch)][-1:]:
        case [ast.Assign([target], ast.Call() as squeezing)] if same_tree(target, name):
            places = _squeezed(squeezing, context)
        case _:
            return None
    if not isinstance(places, ast.Call) or not context.may_be_compiled(branch):
        return None
    if context.resolve(places.func) == "numpy.argwhere" and len(places.args) == 1:
        source = places.args[0]
    elif (found := operation(places, context)) and found.name in ("nonzero", "argwhere") and _is_matrix(places):
        source = found.first
    else:
        return None
    message = "a test of how many places are nonzero breaks the graph"
    if context.value(source).rank not in (1, None):
        return None
    changes = [replace(squeezing, "$x.squeeze(1)", x=places), remove(branch)]
    note = f"takes `{context.source(source)}` for a vector, as the test did"
    return Finding(message, Severity.GRAPH_BREAK, graph_fix(changes, note))


def _finds_one(test: ast.expr, name: ast.Name) -> bool:
    """Whether it holds just where the squeezed indices have no dimension."""
    spellings = ("{}.dim() == 0", "{}.ndim == 0", "{}.ndimension() == 0", "len({}.shape) == 0", "len({}.size()) == 0")
    counts = ("{}.numel() == 1", "{}.nelement() == 1", "{}.size == 1")
    return ast.unparse(test) in [each.format(name.id) for each in (*spellings, *counts)]


def _is_vector_of(node: ast.expr, name: ast.Name, context: Context) -> bool:
    if not isinstance(node, ast.Call) or node.keywords:
        return False
    operands = node.args if context.resolve(node.func) else [getattr(node.func, "value", node), *node.args]
    if len(operands) != 2 or not same_tree(operands[0], name):
        return False
    (given, *more) = getattr(operands[1], "elts", None) or [operands[1]]
    if last_name(node.func) in ("unsqueeze", "expand_dims"):
        return not more and literal(given) in (0, -1)
    return last_name(node.func) in ("view", "reshape", "resize") and not more and literal(given) in (1, -1)


def _squeezed(call: ast.Call, context: Context) -> ast.expr | None:
    if context.resolve(call.func) in ("torch.squeeze", "numpy.squeeze"):
        return call.args[0] if len(call.args) == 1 and not call.keywords else None
    return None if call.args or call.keywords else receiver(call, "squeeze")


def _is_matrix(places: ast.Call) -> bool:
    return all(each.arg == "as_tuple" and literal(each.value) is False for each in places.keywords)
