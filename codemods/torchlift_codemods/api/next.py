import ast

from torchlift.api import (
    Certainty,
    Context,
    Drift,
    Finding,
    Fix,
    Kind,
    Severity,
    find,
    function_of,
    last_name,
    replace,
    rule,
)
from torchlift_codemods._origins import origins, stopped_with
from torchlift_codemods.api._fallbacks import unless_guarded

_ITERATORS = (
    "builtins.enumerate",
    "builtins.zip",
    "builtins.map",
    "builtins.filter",
    "builtins.reversed",
    "csv.reader",
)


@rule(ast.Call, named=["next"])
@unless_guarded
def api_next(call: ast.Call, context: Context) -> Finding | None:
    """A data loader's iterator no longer has a `next` method, and Python 3's own iterators never had one.

    Before:
        def first(x: torch.Tensor):
            batches = iter(torch.utils.data.DataLoader(x, batch_size=2))
            return batches.next()
    After (safe):
        def first(x: torch.Tensor):
            batches = iter(torch.utils.data.DataLoader(x, batch_size=2))
            return next(batches)

    An object that may have a `next` of its own is rewritten only where `migrate --run` saw that it has none.

    Leaves alone:
        def first(prefetcher):
            return prefetcher.next()
    """
    method = call.func
    if not isinstance(method, ast.Attribute) or method.attr != "next" or call.args or call.keywords:
        return None
    if not stopped_with(method, "no attribute 'next'", context):
        made = origins(method.value, context)
        if not made or not all(_is_plain_iterator(each, context) for each in made):
            return None
    # A loader's iterator had the method under Python 3 as well, so elsewhere it shows nothing about Python.
    restores = Drift.PYTHON2_NAME if context.python2.certainty is Certainty.PROVEN else None
    fix = Fix([replace(call, "next($iterator)", iterator=method.value)], restores=restores)
    return Finding("iterators have no `next` method now; use `next(iterator)`", Severity.CRASH, fix)


def _is_plain_iterator(node: ast.expr, context: Context) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.GeneratorExp)
    name = context.resolve(node.func) or ""
    if name in _ITERATORS or name.startswith("itertools."):
        return True
    if name == "builtins.iter" and node.args:
        return not _may_bring_its_own(node.args[0], context)
    if last_name(node.func) == "__iter__" and isinstance(node.func, ast.Attribute):
        return not _may_bring_its_own(node.func.value, context)
    callee = context.callee(node)
    if callee is None or callee.decorator_list:
        return False
    return any(function_of(each) is callee for each in (*find(callee, ast.Yield), *find(callee, ast.YieldFrom)))


def _may_bring_its_own(iterable: ast.expr, context: Context) -> bool:
    """`iter` gives whatever `__iter__` does, and it insists on `__next__`."""
    if context.value(iterable).probably(Kind.SEQUENCE | Kind.MAPPING | Kind.TENSOR | Kind.ARRAY):
        return False
    return context.project_has("__next__") and context.project_has(r"def next\(|\bnext *=")
