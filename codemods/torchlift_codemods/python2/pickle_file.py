import ast

from torchlift.api import Context, Finding, literal, parent, replace, rule
from torchlift_codemods._shared import with_argument
from torchlift_codemods.python2._findings import renamed

#: The position of the file among each one's arguments.
_FILE_AT = {"pickle.load": 0, "pickle.dump": 1, "torch.load": 0, "torch.save": 1, "numpy.load": 0, "numpy.save": 0}


@rule(ast.Call, named=["load", "dump", "save"])
def python2_pickle_file(call: ast.Call, context: Context) -> Finding | None:
    """Python 2 could pickle to and from a file that was opened for text. Python 3 needs one for bytes.

    Before:
        def save(count, path):
            import pickle
            with open(path, "w") as file:
                pickle.dump(list(xrange(count)), file)
    After (safe):
        def save(count, path):
            import pickle
            with open(path, "wb") as file:
                pickle.dump(list(xrange(count)), file)
    """
    if context.python2.at(call.func) is None:
        return None
    index = _FILE_AT.get(context.resolve(call.func) or "")
    opening = _opening(call.args[index], context) if index is not None and call.args[index:] else None
    if opening is None or opening.keywords or not opening.args:
        return None
    message = f"`{context.source(call.func)}` needs a file that is opened for bytes in Python 3"
    if not opening.args[1:]:
        return renamed(message, with_argument(opening, '"rb"'))
    mode = literal(opening.args[1])
    if not isinstance(mode, str) or "b" in mode:
        return None
    return renamed(message, replace(opening.args[1], f'"{mode.replace("t", "").replace("U", "")}b"'))


def _opening(file: ast.expr, context: Context) -> ast.Call | None:
    made: ast.expr | None = file
    if isinstance(file, ast.Name):
        match [parent(each) for each in context.bindings(file)]:
            case [ast.withitem(entered)]:
                made = entered
            case _:
                made = context.definition(file)
    return made if isinstance(made, ast.Call) and context.resolve(made.func) == "builtins.open" else None
