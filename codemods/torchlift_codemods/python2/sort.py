import ast

from torchlift.api import Context, Finding, code, keyword, last_name, replace, rule
from torchlift_codemods.python2._findings import renamed


@rule(ast.Call, named=["sort", "sorted"])
def python2_sort(call: ast.Call, context: Context) -> Finding | None:
    """`sorted` and `list.sort` no longer take a function that compares two items.

    Before:
        def longest_first(count):
            return sorted(xrange(count), cmp=lambda a, b: b - a)
    After (safe):
        def longest_first(count):
            return sorted(xrange(count), key=functools.cmp_to_key(lambda a, b: b - a))
    """
    if context.python2.at(call.func) is None:
        return None
    is_method = last_name(call.func) == "sort"
    if not is_method and context.resolve(call.func) != "builtins.sorted":
        return None
    first, positional = call.args[: 0 if is_method else 1], call.args[0 if is_method else 1 :]
    if is_method and not (positional and isinstance(positional[0], ast.Lambda)):  # a tensor's takes a dimension
        positional = []
    compare = keyword(call, "cmp") or next(iter(positional), None)
    if compare is None or isinstance(compare, ast.Starred):
        return None
    message = "Python 3 sorts by a `key` alone; `functools.cmp_to_key` makes one of a function that compares"
    if keyword(call, "key") or positional[1:]:
        return renamed(message)
    key = code("key=functools.cmp_to_key($compare)", compare=compare)
    others = [key if each.arg == "cmp" else each for each in call.keywords]
    given = [*first, *([key] if positional else []), *others]
    return renamed(message, replace(call, "$function($given)", function=call.func, given=given))
