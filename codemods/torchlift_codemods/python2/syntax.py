import ast

from torchlift.api import Context, Drift, Finding, Fix, Severity, rule


@rule(ast.Module)
def python2_syntax(tree: ast.Module, context: Context) -> Finding | None:
    """Syntax that only Python 2 took. A file has one such finding, and is converted as a whole.

    That is `print` and `exec` as statements, `except E, e`, `raise E, value`, backticks, `<>`, `10L`, `0755`, `ur""`,
    tuple parameters, and tabs mixed with spaces. `except KeyError, IndexError` gets the brackets that were meant.
    See [Python 2](python2.md).

    Before:
        def show(log, (name, loss)):
            try:
                print >>log, name, `loss`,
            except IOError, error:
                raise RuntimeError, "no log: %s" % error
    After (safe):
        def show(log, name_loss):
            name, loss = name_loss
            try:
                print(name, repr(loss), end=" ", file=log)
            except IOError as error:
                raise RuntimeError("no log: %s" % error)
    """
    conversion = context.python2.conversion
    if conversion is None:
        return None
    forms = ", ".join(dict.fromkeys(each.form.value for each in conversion.splices))
    message, first = f"only Python 2 takes this file's syntax: {forms}", context.python2.first_old_syntax
    if context.python2.has_doubtful_tabs:
        return Finding(f"{message}; indent it anew, since its meaning hangs on a tab's width", Severity.CRASH, at=first)
    return Finding(message, Severity.CRASH, Fix([], restores=Drift.PYTHON2_SYNTAX), at=first)
