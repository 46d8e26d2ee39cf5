import ast

from torchlift.api import Change, Context, Finding, Severity, last_name, replace, rule
from torchlift_codemods.compile._levers import step_fix

_EACH = "[int({0}) if isinstance({0}, numpy.integer) else {0} for {0} in $given]"


@rule(after_run=[ast.Call])
def compile_numpy_integer(call: ast.Call, context: Context) -> Finding | None:
    """The compiler traces a NumPy integer as a tensor, so each size or test that is made from it breaks the graph.

    Where the training loop passes one to the step, as `lengths.max()` of an array, `int` is tried on it in the loop.
    """
    seen = context.numpy_integers(call)
    if not seen:
        return None
    by_name = {parameter.arg: given for parameter, given in context.passed(call).items()}
    by_name |= {each.arg: each.value for each in call.keywords if each.arg}
    plain = [given for name, given in by_name.items() if name in seen and given is not None]
    changes: list[Change] = []
    is_unpacked = False
    for position, given in enumerate(call.args):
        is_unpacked |= isinstance(given, ast.Starred)
        if not is_unpacked and position in seen:
            plain.append(given)
        elif isinstance(given, ast.Starred) and any(isinstance(each, int) and each >= position for each in seen):
            if not isinstance(given.value, ast.ListComp):
                changes.append(
                    replace(given.value, _EACH.format(context.unused_name(["each"], call)), given=given.value)
                )
    changes += [replace(each, "int($x)", x=each) for each in plain if last_name(getattr(each, "func", call)) != "int"]
    if not changes:
        return None
    fix = step_fix(changes, "the step gets Python's integers", for_graph=True)
    return Finding("the step is given a NumPy integer", Severity.GRAPH_BREAK, fix)
