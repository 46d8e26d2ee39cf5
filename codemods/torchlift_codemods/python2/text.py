import ast
import codecs

from torchlift.api import Context, Finding, Severity, literal, parent, replace, rule
from torchlift_codemods._origins import stopped_with
from torchlift_codemods.python2._findings import renamed

_KEEP_TEXT = ("strip", "rstrip", "lstrip", "lower", "upper", "split", "replace", "readline", "readlines", "read")


@rule(ast.Call, named=["decode", "encode"])
def python2_text(call: ast.Call, context: Context) -> Finding | None:
    """What Python 2 read from a file was bytes, to be decoded. In Python 3 it is text already, and has no `decode`.

    The call goes where the source shows that, or `migrate --run` stopped at it.

    Before:
        def words(path):
            lines = open(path).readlines()
            return [lines[i].strip().decode("utf-8") for i in xrange(2)]
    After (safe):
        def words(path):
            lines = open(path).readlines()
            return [lines[i].strip() for i in xrange(2)]

    So does an `encode` whose bytes are printed, written as text, or put into a string.

    Before:
        def lines(words):
            return [words[i].encode("utf-8") + " O" for i in xrange(2)]
    After (safe):
        def lines(words):
            return [words[i] + " O" for i in xrange(2)]

    Reports:
        def words(lines):
            return [lines[i].decode("utf-8") for i in xrange(2)]
    """
    method = call.func
    if not isinstance(method, ast.Attribute) or method.attr not in ("decode", "encode"):
        return None
    encoding = _codec(call) if context.python2.at(method) is not None else None
    if encoding is None:  # models and tokenisers have such methods too
        return None
    is_usual = encoding in ("utf-8", "ascii")
    if method.attr == "encode":
        if not _is_taken_for_text(call, context):
            return None
        changes = [replace(call, "$text", text=method.value)] if is_usual and not call.args[1:] else []
        message = "this gives bytes, which Python 3 does not take for text"
        return renamed(message, *changes, severity=Severity.WRONG_RESULT)
    message = "text has no `decode` in Python 3"
    is_text = stopped_with(method, "'str' object has no attribute", context) or _is_text(method.value, context)
    if not is_text:
        return Finding(f"{message}; drop the call unless this is given bytes", Severity.CRASH)
    if not is_usual or call.args[1:]:
        return renamed(f"{message}; drop the call, and give its arguments to `open`")
    return renamed(message, replace(call, "$text", text=method.value))


def _codec(call: ast.Call) -> str | None:
    name = literal(call.args[0]) if call.args else None
    try:
        return codecs.lookup(name).name if isinstance(name, str) else None
    except (LookupError, ValueError):
        return None


def _is_taken_for_text(node: ast.expr, context: Context) -> bool:
    above = parent(node)
    match parent(above) if isinstance(above, ast.Tuple) else above:
        case ast.BinOp(ast.Constant(str()), ast.Mod()) | ast.Call(ast.Attribute(ast.Constant(str()), "format")):
            return True
    match above:
        case ast.BinOp(left, ast.Add(), right):
            has_text = any(isinstance(literal(each), str) for each in (left, right, getattr(left, "right", None)))
            return has_text or _is_taken_for_text(above, context)
        case ast.Call(ast.Attribute(file, "write")):
            return _is_text(file, context)
        case ast.Call(ast.Name("print")):
            return True
    return False


def _is_text(node: ast.expr, context: Context, depth: int = 10) -> bool:
    """Or a list of texts, or a file that is opened for text."""
    match node:
        case ast.Constant(str()):
            return True
        case ast.Call(function, given) if context.resolve(function) == "builtins.open":
            mode = literal(given[1]) if given[1:] else "r"
            return not node.keywords and isinstance(mode, str) and "b" not in mode
        case ast.Call(ast.Attribute(inner, name)) if name in _KEEP_TEXT:
            steps = [inner]
        case ast.Subscript(inner):
            steps = [inner]
        case ast.Name():
            steps = [_source_of(each) for each in context.bindings(node)]
        case _:
            return False
    return depth > 0 and bool(steps) and all(_is_text(each, context, depth - 1) for each in steps)


def _source_of(binding: ast.AST) -> ast.expr:
    """An ellipsis where that is not known."""
    match parent(binding):
        case ast.Assign(_, value) | ast.withitem(value) | ast.For(_, value) | ast.comprehension(_, value):
            return value
    return ast.Constant(...)
