import ast

from torchlift.api import (
    Change,
    Context,
    Drift,
    Finding,
    Fix,
    Kind,
    Severity,
    dotted,
    find,
    last_name,
    literal,
    replace,
    rule,
)
from torchlift_codemods.python2._findings import has_old_meanings
from torchlift_codemods.python2._uses import Lazy, Need, need_of

_BUILTINS = {"map": Lazy.ITERATOR, "filter": Lazy.ITERATOR, "zip": Lazy.ITERATOR, "range": Lazy.RANGE}
_VIEWS = ("keys", "values", "items")


@rule(ast.Call, named=[*_BUILTINS, *_VIEWS])
def python2_list(call: ast.Call, context: Context) -> Finding | None:
    """In Python 2, `map`, `filter`, `zip`, `range`, `keys`, `values` and `items` gave lists.

    A list is made again wherever the result is indexed, changed, read twice, or goes out of sight. That is exactly what
    Python 2 computed. What is only looped over stays.

    Before:
        def batches(words, counts):
            order = range(len(words))
            np.random.shuffle(order)
            lengths = map(lambda word: len(word), words)
            return counts.keys()[0], [lengths[i] for i in order], [i for i in xrange(3)]
    After (safe):
        def batches(words, counts):
            order = list(range(len(words)))
            np.random.shuffle(order)
            lengths = [len(word) for word in words]
            return list(counts.keys())[0], [lengths[i] for i in order], [i for i in xrange(3)]

    `filter` gave a string for a string, and `map(None, ...)` padded with None.

    Reports:
        def digits(name):
            return filter(str.isdigit, name), xrange(3)
    """
    if context.python2.certainty is None or not context.python2.gave_list(call):
        return None
    name = last_name(call.func) or ""
    lazy = _BUILTINS.get(name, Lazy.VIEW)
    if lazy is Lazy.VIEW and _may_be_tensor(call, context):
        return None
    if name == "map" and call.args and literal(call.args[0]) is None:
        return Finding("`map(None, ...)` raises in Python 3; use `itertools.zip_longest`", Severity.CRASH)
    need = need_of(call, lazy, context)
    if need is Need.NONE or (need is Need.POSSIBLE and not has_old_meanings(context)):
        return None
    severity = Severity.CRASH if need is Need.CERTAIN else Severity.WRONG_RESULT
    if name == "filter" and len(call.args) == 2 and _may_filter_text(call.args[0], call.args[1], context):
        return Finding("for a string, Python 2's `filter` gave a string; join what it gives now", severity)
    message = f"`{name}` gave a list in Python 2, and this {'needs' if need is Need.CERTAIN else 'may need'} one"
    return Finding(message, severity, Fix([_as_list(call, name, context)], restores=Drift.EAGER_LIST))


def _may_be_tensor(call: ast.Call, context: Context) -> bool:
    """A sparse one has `values` too."""
    if not isinstance(call.func, ast.Attribute) or call.func.attr != "values":
        return False
    owner = context.value(call.func.value)
    return owner.may_be(Kind.TENSOR) or (not owner.may_be(Kind.MAPPING) and context.project_has(r"torch\.sparse"))


def _may_filter_text(test: ast.expr, filtered: ast.expr, context: Context) -> bool:
    if context.value(filtered).may_be(Kind.STRING | Kind.SEQUENCE):
        return context.value(filtered).may_be(Kind.STRING)
    names = (dotted(each) or "" for each in find(test, ast.Attribute))
    return any(each.startswith(("str.is", "unicode.is", "string.")) for each in names)


def _as_list(call: ast.Call, name: str, context: Context) -> Change:
    match name, call.args:
        case "map" | "filter", [ast.Lambda() as function, iterable] if _fits_comprehension(function, iterable):
            item = function.args.args[0].arg
            holes = {"body": function.body, "iterable": iterable}
            if name == "map":
                return replace(call, f"[$body for {item} in $iterable]", **holes)
            if context.is_pure(function.body) and context.is_pure(iterable):  # the two change places
                return replace(call, f"[{item} for {item} in $iterable if $body]", **holes)
    return replace(call, "list($call)", call=call)


def _fits_comprehension(function: ast.Lambda, iterable: ast.expr) -> bool:
    """An inner function would see the last item, where each call of the lambda had its own."""
    parameters = function.args
    is_simple = len(list(find(parameters, ast.arg))) == len(parameters.args) == 1 and not parameters.defaults
    closures = [*find(function.body, ast.Lambda), *find(function.body, ast.GeneratorExp)]
    return is_simple and not closures and not isinstance(iterable, ast.Starred)
