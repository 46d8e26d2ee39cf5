import ast
import re

from torchlift.api import Change, Context, Finding, Fix, FixClass, Severity, ancestors, last_name, replace, rule
from torchlift_codemods._origins import origins
from torchlift_codemods.python2._operands import is_float

_WANTS_INTEGER = re.compile(r"TypeError: .*(?:\bint\w*\b.*\bfloat\b|'float' object .*\binteger|indices must be int)")
_WANTS_LIST = re.compile(r"(?:Type|Attribute)Error: .*['\"](?:dict_)?(map|filter|zip|range|keys|values|items)['\"]")


@rule(ast.Module)
def python2_leftover(tree: ast.Module, context: Context) -> Finding | None:
    """In code with no other sign of Python 2, `migrate --run` stopped at a float from `/` or at a lazy `map`.

    Only the expression that the error leads back to is changed: a `/` whose quotient had to be an integer becomes
    `//`, and a `map`, `filter`, `zip`, `range` or view of a dict that had to be a list becomes one.

    Leaves alone:
        def halves(items):
            return items[: len(items) / 2]
    """
    if not context.python2.stops or context.python2.certainty is not None:
        return None
    for place, error in context.python2.stops:
        sources = [each for each in _sources(place, context) if tree in ancestors(each)]
        changes: list[Change] = []
        if wanted := _WANTS_LIST.match(error):
            calls = [each for each in sources if isinstance(each, ast.Call) and last_name(each.func) == wanted[1]]
            changes = [replace(each, "list($call)", call=each) for each in calls]
            message = f"`{wanted[1]}` gave a list in Python 2, and the run stopped for want of one"
        elif _WANTS_INTEGER.match(error):
            quotients = [each for each in sources if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Div)]
            whole = (each for each in quotients if not is_float(each, context))
            changes = [replace(each, "$a // $b", a=each.left, b=each.right) for each in whole]
            message = "in Python 2, `/` on integers rounded down, and the run stopped for want of an integer"
        if changes:
            return Finding(message, Severity.CRASH, Fix(changes, FixClass.REPAIR, message), at=changes[0].nodes[0])
    return None


def _sources(place: ast.AST, context: Context) -> list[ast.expr]:
    """The operands of the expression that raised, and the expressions that those were computed by."""
    match place:
        case ast.Call(ast.Attribute(owner)):
            pending = [owner, *place.args, *(each.value for each in place.keywords)]
        case ast.Call():
            pending = [*place.args, *(each.value for each in place.keywords)]
        case _:
            pending = [each for each in ast.iter_child_nodes(place) if isinstance(each, ast.expr)]
    found: list[ast.expr] = []
    while pending:
        for each in (each for each in origins(pending.pop(), context) if each not in found):
            found.append(each)
            if isinstance(each, ast.Tuple | ast.List | ast.Slice | ast.BinOp | ast.UnaryOp):
                pending += [part for part in ast.iter_child_nodes(each) if isinstance(part, ast.expr)]
    return found
