import ast

from torchlift.api import Context, Finding, replace, rule
from torchlift_codemods.python2._findings import renamed


@rule(ast.Import, ast.ImportFrom)
def python2_relative_import(statement: ast.Import | ast.ImportFrom, context: Context) -> Finding | None:
    """Within a package, Python 2 looked for an import beside the file first. Python 3 needs a dot for that.

    So in `models/net.py`, `import layers` becomes `from . import layers`, and `from layers import Block` becomes
    `from .layers import Block`. A file that is only run as a script, or imported by one beside it, stays as it is.

    Leaves alone:
        def first(items):
            import operator
            return [operator.neg(items[i]) for i in xrange(1)]
    """
    file = context.python2
    if file.at(statement) is None:
        return None
    implicit = [alias for alias in statement.names if file.is_implicitly_relative(alias)]
    if not implicit:
        return None
    message = "Python 3 does not look for this import in the file's own package; it needs a dot"
    if isinstance(statement, ast.ImportFrom):
        return renamed(message, replace(statement, ast.unparse(ast.ImportFrom(statement.module, statement.names, 1))))
    others = [ast.unparse(alias) for alias in statement.names if alias not in implicit]
    lines = [f"import {', '.join(others)}"] if others else []
    for alias in implicit:
        package, _, last = alias.name.rpartition(".")
        if package and not alias.asname:
            return renamed(message)
        lines.append(f"from .{package} import {last}" + (f" as {alias.asname}" if alias.asname else ""))
    return renamed(message, replace(statement, "\n".join(lines)))
