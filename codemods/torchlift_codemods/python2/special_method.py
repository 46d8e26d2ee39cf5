import ast

from torchlift.api import Change, Context, Finding, Severity, dotted, replace, rule
from torchlift_codemods._origins import lineage
from torchlift_codemods.python2._findings import renamed

_SUCCESSORS = {
    "next": "__next__",
    "__nonzero__": "__bool__",
    "__div__": "__truediv__",
    "__rdiv__": "__rtruediv__",
    "__idiv__": "__itruediv__",
}
#: What Python 3 passes over in silence, what has taken its place, and what to do.
_IGNORED = {
    "__cmp__": ("__lt__", "define `__eq__` and `__lt__`"),
    "__getslice__": ("__getitem__", "take a slice in `__getitem__`"),
    "__metaclass__": ("", "give `metaclass=` among the bases"),
}


@rule(ast.ClassDef)
def python2_special_method(owner: ast.ClassDef, context: Context) -> Finding | None:
    """Python 3 calls `__next__`, `__bool__` and `__truediv__`, where Python 2 called `next`, `__nonzero__`, `__div__`.

    The class gets the new name as well, so that calls of the old one still work.

    Before:
        class Batches:
            def __iter__(self):
                return self

            def next(self):
                return [0 for _ in xrange(4)]
    After (safe):
        class Batches:
            def __iter__(self):
                return self

            def next(self):
                return [0 for _ in xrange(4)]

            def __next__(self):
                return self.next()

    `__cmp__`, `__getslice__` and `__metaclass__` do nothing now.

    Reports:
        class Sizes:
            __metaclass__ = type
            known = xrange(3)
    """
    if context.python2.at(owner) is None:
        return None
    members = _members(owner)
    for old, new in _SUCCESSORS.items():
        method = members.get(old)
        if isinstance(method, ast.FunctionDef) and new not in members:
            if old != "next" or _is_iterator(owner, method, context):
                return renamed(f"Python 3 calls `{new}`, and not `{old}`", _with_alias(method, new))
    for old, (new, advice) in _IGNORED.items():
        if old in members and new not in members:
            return Finding(f"Python 3 ignores `{old}`; {advice}", Severity.WRONG_RESULT, at=members[old])
    return None


def _members(owner: ast.ClassDef) -> dict[str | None, ast.stmt]:
    found: dict[str | None, ast.stmt] = {each.name: each for each in owner.body if isinstance(each, ast.FunctionDef)}
    for statement in (each for each in owner.body if isinstance(each, ast.Assign)):
        found |= {dotted(target): statement for target in statement.targets}
    return found


def _is_iterator(owner: ast.ClassDef, method: ast.FunctionDef, context: Context) -> bool:
    if len(method.args.args) - len(method.args.defaults) != 1:
        return False
    if any("__iter__" in _members(each) for each in lineage(owner, context)):
        return True
    return context.project_has(rf"return {owner.name}\(")


def _with_alias(method: ast.FunctionDef, new: str) -> Change:
    other = "other" if "div" in new else ""
    parameters = f"self, {other}" if other else "self"
    result = f"self.{method.name}({other})"
    if new == "__bool__":  # `__nonzero__` could give an integer
        result = f"bool({result})"
    return replace(method, f"$method\n\ndef {new}({parameters}):\n    return {result}", method=[method])
