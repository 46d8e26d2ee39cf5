import ast

from torchlift.api import Change, Context, Finding, Kind, method_call, parent, replace, rule
from torchlift_codemods._origins import stopped_with
from torchlift_codemods.python2._findings import renamed
from torchlift_codemods.python2._uses import is_only_iterated

_VIEWS = {f"{old}{new}": new for old in ("iter", "view") for new in ("items", "keys", "values")}


@rule(ast.Attribute, named=[*_VIEWS, "has_key"])
def python2_dict(method: ast.Attribute, context: Context) -> Finding | None:
    """A dict no longer has `iteritems`, `iterkeys`, `itervalues`, their `view` twins, or `has_key`.

    Before:
        def merged(counts, more):
            for word, count in more.iteritems():
                if not counts.has_key(word):
                    counts[word] = count
            return counts.itervalues().next()
    After (safe):
        def merged(counts, more):
            for word, count in more.items():
                if word not in counts:
                    counts[word] = count
            return next(iter(counts.values()))

    If a class of the project defines the method, a call is rewritten only on what is known to be a dict.
    """
    call, is_test = parent(method), method.attr == "has_key"
    if not isinstance(call, ast.Call) or call.func is not method or len(call.args) != is_test or call.keywords:
        return None
    if context.python2.at(method) is None or context.resolve(method):
        return None
    if context.project_has(rf"def {method.attr}\b") and not _is_dict(method, context):
        return None
    if is_test:
        return renamed("a dict has no `has_key` in Python 3; use `in`", _membership(call, method.value))
    new = _VIEWS[method.attr]
    message = f"a dict has no `{method.attr}` in Python 3; use `{new}`"
    view = f"$owner.{new}()"
    if method.attr.startswith("view") or is_only_iterated(call):
        return renamed(message, replace(call, view, owner=method.value))
    if (called := method_call(call)) and called[0] == "next":
        return renamed(message, replace(called[1], f"next(iter({view}))", owner=method.value))
    return renamed(message, replace(call, f"iter({view})", owner=method.value))


def _is_dict(method: ast.Attribute, context: Context) -> bool:
    if stopped_with(method, f"no attribute '{method.attr}'", context):
        return True
    return context.value(method.value).only(Kind.MAPPING)


def _membership(call: ast.Call, owner: ast.expr) -> Change:
    above = parent(call)
    if isinstance(above, ast.UnaryOp) and isinstance(above.op, ast.Not):
        return replace(above, "$key not in $owner", key=call.args[0], owner=owner)
    return replace(call, "$key in $owner", key=call.args[0], owner=owner)
