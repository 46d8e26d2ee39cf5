import ast

from torchlift.api import Context, Finding, Fix, Kind, Severity, find, last_name, parent, replace, rule
from torchlift_codemods._origins import stopped_with

_NO_SCALAR = "only 0-dimensional arrays can be converted"
_MAKES_SLICE = r"slice\("
_MESSAGE = "NumPy no longer takes an array of one element for a number"


@rule(ast.Subscript, if_text=_MAKES_SLICE, after_run=[ast.Call, ast.Subscript])
def api_array_use(node: ast.Call | ast.Subscript, context: Context) -> Finding | None:
    """NumPy no longer takes an array of one element for a number, nor a list of slices for a tuple.

    Only `migrate --run` sees the first kind.

    Before:
        def corner(x: torch.Tensor):
            parts = [slice(1), slice(1)]
            return x * np.eye(2)[parts].sum()
    After (safe):
        def corner(x: torch.Tensor):
            parts = [slice(1), slice(1)]
            return x * np.eye(2)[tuple(parts)].sum()
    """
    if isinstance(node, ast.Call):
        return _converted(node, context) if len(node.args) == 1 and stopped_with(node, _NO_SCALAR, context) else None
    statement = parent(node)
    if isinstance(statement, ast.Assign) and stopped_with(node, "setting an array element with a sequence", context):
        return _squeezed(statement.value)
    if not isinstance(node.slice, ast.Name | ast.List) or not _is_list_of_slices(node.slice, context):
        return None
    if not context.value(node.value).only(Kind.ARRAY) and not stopped_with(node, "only integers, slices", context):
        return None
    fix = Fix([replace(node.slice, "tuple($parts)", parts=node.slice)])
    return Finding("NumPy no longer takes a list of slices as an index", Severity.CRASH, fix)


def _is_list_of_slices(index: ast.expr, context: Context) -> bool:
    made = (context.definition(index) or index) if context.project_has(_MAKES_SLICE) else None
    rows = made.left if isinstance(made, ast.BinOp) else made
    is_list = isinstance(rows, ast.List | ast.ListComp)
    return is_list and any(last_name(each.func) == "slice" for each in find(made or index, ast.Call))


def _converted(call: ast.Call, context: Context) -> Finding | None:
    name, number = context.resolve(call.func) or "", call.args[0]
    if name not in ("builtins.float", "builtins.int") and not name.startswith("math."):
        return None
    value = context.value(number)
    if value.only(Kind.ARRAY) and value.is_proven and not _is_squeezed(number):
        return Finding(_MESSAGE, Severity.CRASH, Fix([replace(number, "$x.item()", x=number)]))
    return _squeezed(number)


def _is_squeezed(number: ast.expr) -> bool:
    return isinstance(number, ast.Call) and last_name(number.func) in ("squeeze", "item")


def _squeezed(number: ast.expr) -> Finding | None:
    """`np.squeeze` also takes the plain numbers that may come this way."""
    if _is_squeezed(number):
        return None
    return Finding(_MESSAGE, Severity.CRASH, Fix([replace(number, "numpy.squeeze($x)", x=number)]))
