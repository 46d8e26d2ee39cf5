import ast

from torchlift.api import Context, Finding, Fix, FixClass, Kind, Severity, is_unpacking, keyword, rule
from torchlift_codemods._origins import stopped_with
from torchlift_codemods._shared import is_sure, with_argument

_BUILDERS = ("array", "asarray", "asanyarray")


@rule(ast.Call, named=_BUILDERS)
def api_ragged_array(call: ast.Call, context: Context) -> Finding | None:
    """Since NumPy 1.24, rows of different lengths need `dtype=object`.

    Mostly the lengths depend on the data, and then only `migrate --run` sees them.

    Before:
        def lengths(x: torch.Tensor):
            return x * len(np.array([[1, 2], [3]]))
    After (safe):
        def lengths(x: torch.Tensor):
            return x * len(np.array([[1, 2], [3]], dtype=object))
    """
    if len(call.args) != 1 or keyword(call, "dtype") or is_unpacking(call):
        return None
    if (context.resolve(call.func) or "").removeprefix("numpy.") not in _BUILDERS:
        return None
    changes = [with_argument(call, "dtype=object")]
    if _is_ragged(call.args[0], context):
        fix = Fix(changes)
    elif stopped_with(call, "inhomogeneous", context):
        fix = Fix(changes, FixClass.REPAIR, "rows that happen to have one length now give an array of objects too")
    else:
        return None
    return Finding("rows of different lengths raise without `dtype=object`", Severity.CRASH, fix)


def _is_ragged(rows: ast.expr, context: Context) -> bool:
    # A list that has a name may have been padded since.
    if isinstance(rows, ast.Name) and len(context.mentions(rows)) == 1:
        rows = context.definition(rows) or rows
    items = _items(rows) or []
    lengths = {len(row) for each in items if (row := _items(each)) is not None}
    if len(lengths) > 1 or any(_is_ragged(each, context) for each in items if _items(each)):
        return True
    if len(items) < 2 or not (lengths or any(isinstance(each, ast.Constant) for each in items)):
        return False
    values = [value for value in map(context.value, items) if value.is_proven]
    has_row = any(
        each.only(Kind.SEQUENCE) or (each.only(Kind.ARRAY) and each.rank and is_sure(each)) for each in values
    )
    return has_row and any(each.only(Kind.NUMBER) for each in values)


def _items(node: ast.expr) -> list[ast.expr] | None:
    is_written_out = isinstance(node, ast.List | ast.Tuple) and not any(isinstance(e, ast.Starred) for e in node.elts)
    return getattr(node, "elts", None) if is_written_out else None
