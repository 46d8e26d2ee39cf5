import ast

from torchlift.api import Change, Context, Finding, call_taking, dotted, last_name, parent, remove, replace, rule
from torchlift_codemods.python2._findings import renamed

_SUCCESSORS = {
    "xrange": "range",
    "unicode": "str",
    "basestring": "str",
    "long": "int",
    "unichr": "chr",
    "raw_input": "input",
    "StandardError": "Exception",
    "reduce": "functools.reduce",
    "reload": "importlib.reload",
    "intern": "sys.intern",
}
#: Variables have these names too, so only a call counts.
_CALLED = ("file", "cmp", "execfile", "apply")


@rule(ast.Name, named=[*_SUCCESSORS, *_CALLED])
def python2_builtin(name: ast.Name, context: Context) -> Finding | None:
    """Builtins that Python 3 renamed or moved, such as `xrange`, `unicode`, `long`, `raw_input` and `reduce`.

    Before:
        def total(sizes):
            if isinstance(sizes, (int, long)):
                sizes = xrange(1, sizes)
            return reduce(max, sizes)
    After (safe):
        def total(sizes):
            if isinstance(sizes, int):
                sizes = range(1, sizes)
            return functools.reduce(max, sizes)

    Code that provides for both Pythons stays.

    Leaves alone:
        try:
            text_type = unicode
        except NameError:
            text_type = str
    """
    if not context.python2.is_builtin(name) or context.python2.at(name) is None or context.python2.provides(name.id):
        return None
    above = parent(name)
    call = above if isinstance(above, ast.Call) and above.func is name else None
    if name.id in _CALLED:
        return renamed(f"Python 3 has no `{name.id}`", *_spelled_out(name.id, call)) if call else None
    new = _SUCCESSORS[name.id]
    message = f"Python 3 has no `{name.id}`; use `{new}`"
    if call and name.id == "unicode" and (call.args[1:] or call.keywords):
        return renamed(f"{message} if this is given bytes, and drop the call if it is given text")
    if call and _is_reload_of_sys(call) and isinstance(statement := parent(call), ast.Expr):
        return renamed("`reload(sys)` only served to set the default encoding, which is UTF-8 now", remove(statement))
    if isinstance(above, ast.Tuple) and _lists_types(above):
        return renamed(message, _without_repeats(above) or replace(name, new))
    return renamed(message, _without_second_test(name, new) or replace(name, new))


def _without_second_test(name: ast.Name, new: str) -> Change | None:
    """For `isinstance(x, str) or isinstance(x, unicode)`."""
    test = parent(name)
    either = parent(test) if isinstance(test, ast.Call) and dotted(test.func) == "isinstance" else None
    if not isinstance(either, ast.BoolOp) or len(either.values) != 2 or not isinstance(test, ast.Call):
        return None
    other = next(each for each in either.values if each is not test)
    is_same = ast.unparse(other) == f"isinstance({dotted(test.args[0])}, {new})"
    return replace(either, "$test", test=other) if is_same and name is test.args[-1] else None


def _is_reload_of_sys(call: ast.Call) -> bool:
    return last_name(call.func) == "reload" and [dotted(each) for each in call.args] == ["sys"]


def _lists_types(listed: ast.Tuple) -> bool:
    taker = call_taking(listed)
    return taker is not None and last_name(taker[0].func) in ("isinstance", "issubclass")


def _without_repeats(listed: ast.Tuple) -> Change | None:
    names = [dotted(each) or "" for each in listed.elts]
    successors = [_SUCCESSORS.get(each, each) for each in names]
    kept = list(dict.fromkeys(successors))
    if len(kept) == len(names) or not all(names):
        return None
    return replace(listed, f"({', '.join(kept)})" if kept[1:] else kept[0])


def _spelled_out(name: str, call: ast.Call) -> list[Change]:
    match name, call.args:
        case "file", _:
            return [replace(call.func, "open")]
        case "cmp", [left, right] if not any(isinstance(each, ast.Starred) for each in call.args):
            return [replace(call, "($a > $b) - ($a < $b)", a=left, b=right)]
        case "execfile", [path, *namespaces] if not call.keywords and not isinstance(path, ast.Starred):
            return [replace(call, "exec(open($path).read(), $namespaces)", path=path, namespaces=namespaces)]
        case "apply", [function, given] if not call.keywords:
            return [replace(call, "$function(*$given)", function=function, given=given)]
    return []
