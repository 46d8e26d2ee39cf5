import ast
import codecs

from torchlift.api import Change, Context, Finding, Severity, ancestors, literal, parent, replace, rule
from torchlift_codemods._origins import stopped_with
from torchlift_codemods.python2._findings import renamed

_KEEP_TEXT = ("strip", "rstrip", "lstrip", "lower", "upper", "split", "replace", "readline", "readlines", "read")


@rule(ast.Call, named=["decode", "encode"])
def python2_text(call: ast.Call, context: Context) -> Finding | None:
    """What Python 2 read from a file was bytes, to be decoded. In Python 3 it is text already, and has no `decode`.

    The call goes where the source shows that, or `migrate --run` stopped at it. `open` gets the encoding, since its
    default depends on the machine.

    Before:
        def words(path):
            lines = open(path).readlines()
            return [lines[i].strip().decode("utf-8") for i in xrange(2)]
    After (safe):
        def words(path):
            lines = open(path, encoding="utf-8").readlines()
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
    encoding = _codec(call.args[0]) if call.args and context.python2.at(method) is not None else None
    if encoding is None:  # models and tokenisers have such methods too
        return None
    is_usual = encoding in ("utf-8", "ascii")
    if method.attr == "encode":
        if not _is_taken_for_text(call, context):
            return None
        changes = _dropped(call, method, _written_to(call, context) or []) if is_usual and not call.args[1:] else []
        message = "this gives bytes, which Python 3 does not take for text"
        return renamed(message, *changes, severity=Severity.WRONG_RESULT)
    message = "text has no `decode` in Python 3"
    openings = _openings(method.value, context)
    if openings is None and not stopped_with(method, "'str' object has no attribute", context):
        return Finding(f"{message}; drop the call unless this is given bytes", Severity.CRASH)
    if not is_usual or call.args[1:]:
        return renamed(f"{message}; drop the call, and give its arguments to `open`")
    return renamed(message, *_dropped(call, method, openings or []))


def _dropped(call: ast.Call, method: ast.Attribute, openings: list[ast.Call]) -> list[Change]:
    """Every default holds ASCII, and to name it would refuse the parts of the file that were never decoded."""
    changes = [replace(call, "$text", text=method.value)]
    if _codec(call.args[0]) == "ascii":
        return changes
    template = f'$function($given, encoding="{literal(call.args[0])}")'
    unstated = [each for each in dict.fromkeys(openings) if not each.keywords]
    return [*changes, *(replace(each, template, function=each.func, given=each.args) for each in unstated)]


def _codec(given: ast.expr) -> str | None:
    name = literal(given)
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
        case ast.Call(ast.Name("print")):
            return True
    return _written_to(node, context) is not None


def _written_to(node: ast.expr, context: Context) -> list[ast.Call] | None:
    """Where the text file was opened whose `write` is given this, or a string that is made of it."""
    taker = next((above for above in ancestors(node) if not isinstance(above, ast.BinOp | ast.Tuple)), None)
    match taker:
        case ast.Call(ast.Attribute(ast.Constant(str()), "format")):
            return _written_to(taker, context)
        case ast.Call(ast.Attribute(file, "write")):
            return _openings(file, context)
    return None


def _openings(node: ast.expr, context: Context, depth: int = 10) -> list[ast.Call] | None:
    """The calls of `open` behind a text, a list of texts, or a file that is opened for text. None for all else."""
    match node:
        case ast.Constant(str()):
            return []
        case ast.Call(function, given) if context.resolve(function) == "builtins.open":
            mode = literal(given[1]) if given[1:] else "r"
            is_plain = all(each.arg == "encoding" and _codec(each.value) == "utf-8" for each in node.keywords)
            return [node] if is_plain and isinstance(mode, str) and "b" not in mode else None
        case ast.Call(ast.Attribute(inner, name)) if name in _KEEP_TEXT:
            steps = [inner]
        case ast.Subscript(inner):
            steps = [inner]
        case ast.Name():
            steps = [_source_of(each) for each in context.bindings(node)]
        case _:
            return None
    found = [_openings(each, context, depth - 1) for each in steps] if depth else []
    return [call for each in found for call in each or ()] if found and None not in found else None


def _source_of(binding: ast.AST) -> ast.expr:
    """An ellipsis where that is not known."""
    match parent(binding):
        case ast.Assign(_, value) | ast.withitem(value) | ast.For(_, value) | ast.comprehension(_, value):
            return value
    return ast.Constant(...)
