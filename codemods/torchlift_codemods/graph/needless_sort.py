import ast

from torchlift.api import Context, Cost, Finding, Severity, literal, parent, remove, replace, rule, same_tree
from torchlift_codemods.graph._selected import selection
from torchlift_codemods.graph._shapes import shape_roots
from torchlift_codemods.graph._syntax import builtin, graph_fix, operation

#: Ties do not decide where these send a gradient.
_ORDERLESS = ("sum", "mean", "any", "all", "numel")
_POINTWISE = ("abs", "exp", "log", "log1p", "neg", "pow", "relu", "sigmoid", "softplus", "sqrt", "clamp", "where")
_STEPS = 12


@rule(ast.Call, named=["sort"], cost=Cost.HIGH)
def graph_needless_sort(call: ast.Call, context: Context) -> Finding | None:
    """The compiler cannot differentiate a sort of what a mask selected. Pair losses often sort, and then only add up.

    Before:
        def pull(scores: torch.Tensor):
            near = scores[scores > 0]
            near = torch.sort(near)[0]
            return (1 - near).sum()
    After (unsafe):
        def pull(scores: torch.Tensor):
            near = scores[scores > 0]
            return (1 - near).sum()

    Leaves alone:
        def hardest(scores: torch.Tensor):
            near = torch.sort(scores[scores > 0])[0]
            return near[:3].sum()
    """
    found, values = operation(call, context), parent(call)
    match values:
        case ast.Subscript(_, ast.Constant(0)) | ast.Attribute(_, "values") if found and not found.rest:
            statement = parent(values)
        case _:
            return None
    source = context.definition(found.first) or found.first
    if not isinstance(statement, ast.Assign) or not selection(source, context) or not context.may_be_compiled(call):
        return None
    if any(each.arg != "descending" or literal(each.value) is NotImplemented for each in found.keywords):
        return None
    if not _Followers(context).ignore_order(values):
        return None
    is_idle = same_tree(statement.targets, [found.first])
    change = remove(statement) if is_idle else replace(values, "$x", x=found.first)
    fix = graph_fix([change], "the elements are added up in another order")
    return Finding(
        "sorting a selection keeps it out of the graph, and nothing needs the order", Severity.GRAPH_BREAK, fix
    )


class _Followers:
    """The values whose elements are in the sorted order, or in a part of it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.nodes: set[ast.AST] = set()
        self.combinations: list[list[ast.expr]] = []

    def ignore_order(self, values: ast.expr) -> bool:
        """Whether each ends in a total, having met only scalars and other followers."""
        if not self._follow(values, _STEPS):
            return False
        others = (each for operands in self.combinations for each in operands if each not in self.nodes)
        return not any(shape_roots(each, self.context) for each in others)

    def _follow(self, node: ast.expr, steps: int) -> bool:
        if node in self.nodes:
            return True
        self.nodes.add(node)
        above = parent(node)
        if isinstance(above, ast.Assign):
            readers = self.context.readers(node) if all(map(self.context.is_local, above.targets)) else None
            are_only_ours = all(self.context.definition(each) is node for each in readers or ())
            return readers is not None and are_only_ours and all(self._follow(each, steps) for each in readers)
        if isinstance(above, ast.Attribute):  # a method
            above = parent(above)
        found = operation(above, self.context)
        if builtin(above, self.context) == "len" or (found and found.name in _ORDERLESS and found.is_bare):
            return True
        operands = self._combined(above) if isinstance(above, ast.expr) and steps else None
        if operands is None or not isinstance(above, ast.expr):
            return False
        self.combinations.append(operands)
        return self._follow(above, steps - 1)

    def _combined(self, node: ast.expr) -> list[ast.expr] | None:
        """The operands of what works element by element."""
        if selected := selection(node, self.context):
            return list(selected)
        match node:
            case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
                return [left, right]
            case ast.Compare(left, [_], [right]):
                return [left, right]
            case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
                return [operand]
        found = operation(node, self.context)
        return found.operands if found and found.name in _POINTWISE and (found.rest or found.name != "where") else None
