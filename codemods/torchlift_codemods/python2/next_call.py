import ast

from torchlift.api import Context, Finding, Severity, last_name, replace, rule
from torchlift_codemods._origins import origins
from torchlift_codemods.api.next import api_next
from torchlift_codemods.python2._findings import renamed

_GIVE_ITERATORS = ("open", "file", "iter", "reader", "DictReader", "iteritems", "iterkeys", "itervalues")


@rule(ast.Call, named=["next"])
def python2_next(call: ast.Call, context: Context) -> Finding | None:
    """Python 2's iterators had a `next` method. `api-next` rewrites it for data loaders and generators.

    Before:
        def rows(path):
            lines = open(path)
            return [lines.next() for _ in xrange(2)]
    After (safe):
        def rows(path):
            lines = open(path)
            return [next(lines) for _ in xrange(2)]

    Some objects have a `next` of their own, as a database's cursor does. `migrate --run` sees which.

    Reports:
        def rows(source):
            return [source.next() for _ in xrange(2)]
    """
    method = call.func
    if not isinstance(method, ast.Attribute) or method.attr != "next" or call.args or call.keywords:
        return None
    if context.python2.at(method) is None or context.project_has(r"def next\(") or api_next.check(call, context):
        return None
    made = origins(method.value, context)
    if all(isinstance(each, ast.Call) and last_name(each.func) in _GIVE_ITERATORS for each in made):
        change = replace(call, "next($iterator)", iterator=method.value)
        return renamed("iterators have no `next` method in Python 3; use `next(iterator)`", change)
    return Finding("if this is an iterator, it has no `next` method in Python 3; use `next(iterator)`", Severity.CRASH)
