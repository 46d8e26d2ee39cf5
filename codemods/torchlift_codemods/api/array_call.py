import ast

from torchlift.api import Change, Context, Finding, Fix, Severity, is_unpacking, keyword, literal, replace, rule
from torchlift_codemods._origins import origins, stopped_with
from torchlift_codemods._shared import all_arguments
from torchlift_codemods.api._fallbacks import unless_guarded

_JOINERS = ("stack", "vstack", "hstack", "dstack", "column_stack")
_SPACERS = ("linspace", "logspace")


@rule(ast.Call, named=["array", "fromstring", *_JOINERS, *_SPACERS])
@unless_guarded
def api_array_call(call: ast.Call, context: Context) -> Finding | None:
    """Arguments that NumPy no longer takes: `copy=False` where it must copy, an iterator to stack, a float as a count.

    Before:
        def ramps(x: torch.Tensor):
            rows = np.vstack(np.linspace(0, end, 8 / 2) for end in (1, 2))
            return x * np.array(rows, np.float32, copy=False).sum()
    After (safe):
        def ramps(x: torch.Tensor):
            rows = np.vstack([np.linspace(0, end, int(8 / 2)) for end in (1, 2)])
            return x * np.asarray(rows, np.float32).sum()
    """
    library, _, name = (context.resolve(call.func) or "").partition(".")
    if library != "numpy" or not call.args or is_unpacking(call):
        return None
    if name == "array":
        return _uncopied(call)
    if name in _JOINERS:
        return _joined(call.args[0], context)
    if name in _SPACERS:
        return _spaced(call, context)
    return _from_bytes(call, context) if name == "fromstring" else None


def _crash(message: str, change: Change) -> Finding:
    return Finding(message, Severity.CRASH, Fix([change]))


def _uncopied(call: ast.Call) -> Finding | None:
    flag = keyword(call, "copy")
    if flag is None or literal(flag) is not False:
        return None
    others = [each for each in all_arguments(call) if getattr(each, "arg", None) != "copy"]
    is_plain = all(each.arg in ("copy", "dtype", "order") for each in call.keywords)
    change = replace(call, "numpy.asarray($others)", others=others) if is_plain else replace(flag, "None")
    return _crash("since NumPy 2, `copy=False` raises where a copy is needed", change)


def _joined(rows: ast.expr, context: Context) -> Finding | None:
    message = "NumPy stacks only a sequence now"
    match rows:
        case ast.GeneratorExp(row, [ast.comprehension(name, source, [])]):
            return _crash(message, replace(rows, "[$row for $name in $source]", row=row, name=name, source=source))
    if any(_is_iterator(each, context) for each in origins(rows, context)):
        return _crash(message, replace(rows, "list($rows)", rows=rows))
    return None


def _is_iterator(node: ast.expr, context: Context) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.GeneratorExp)
    is_view = isinstance(node.func, ast.Attribute) and node.func.attr == "values" and not node.args
    return is_view or context.resolve(node.func) in ("builtins.map", "builtins.zip", "builtins.filter")


def _spaced(call: ast.Call, context: Context) -> Finding | None:
    count = call.args[2] if call.args[2:] else keyword(call, "num")
    if count is None or context.value(count).is_int:
        return None
    is_float = any(_is_float(each) for each in origins(count, context))
    if not is_float and not stopped_with(call, "cannot be interpreted as an integer", context):
        return None
    return _crash("NumPy no longer truncates the number of points", replace(count, "int($count)", count=count))


def _is_float(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.Div) or _is_float(node.left) or _is_float(node.right)
    return isinstance(literal(node), float)


def _from_bytes(call: ast.Call, context: Context) -> Finding | None:
    given = context.bind(call, "string", "dtype", "count", "sep")
    if not given or ("sep" in given and literal(given["sep"]) != ""):
        return None
    others = [each for each in all_arguments(call) if given.get("sep") not in (each, getattr(each, "value", each))]
    change = replace(call, "numpy.frombuffer($others).copy()", others=others)
    return _crash("`fromstring` no longer reads binary data", change)
