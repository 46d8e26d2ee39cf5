import ast
from itertools import groupby

from torchlift.api import Change, Context, Finding, Fix, Severity, find, function_of, remove, replace, rule
from torchlift_codemods.api._old_function import group, is_function, is_static, is_super_call, method, obstacle


@rule(ast.ClassDef)
def api_old_function(owner: ast.ClassDef, context: Context) -> Finding | None:
    """An `autograd.Function` with a plain `forward` raises when its instance is called.

    Its methods become static. What `__init__` was given becomes arguments, since state on the class would be shared
    by two calls before one backward pass. `api-function-instance` rewrites the calls, in any file.

    Before:
        class Clip(torch.autograd.Function):
            def __init__(self, limit):
                self.limit = limit

            def forward(self, x):
                return x.clone()

            def backward(self, grad):
                return grad.clamp(-self.limit, self.limit)

        def clip(x: torch.Tensor, limit: float):
            return Clip(limit)(x)
    After (safe):
        class Clip(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, limit):
                ctx.limit = limit
                return x.clone()

            @staticmethod
            def backward(ctx, grad):
                return grad.clamp(-ctx.limit, ctx.limit), None

        def clip(x: torch.Tensor, limit: float):
            return Clip(limit)(x)
    """
    forward, start = method(owner, "forward"), method(owner, "__init__")
    if forward is None or is_static(forward) or not is_function(owner, context):
        return None
    if start is None and not context.project_has(rf"(?<!class )\b{owner.name}\(\)"):
        return None  # `apply` works without the decorators
    message = "an `autograd.Function` with a plain `forward` raises when it is called"
    if reason := obstacle(owner, context):
        return Finding(f"{message}; make it static by hand, because {reason}", Severity.CRASH, at=forward)
    name = "ctx" if not any(each.id == "ctx" for each in find(owner, ast.Name)) else forward.args.args[0].arg
    changes = [*_static(forward, name, start), *([remove(start), *_renamed(start, name)] if start else [])]
    if backward := method(owner, "backward"):
        if not is_static(backward):
            changes += _static(backward, name, None)
        for result in find(backward, ast.Return):
            count = len(start.args.args) - 1 if start else 0
            if count and result.value is not None and function_of(result) is backward:
                changes.append(_with_nones(result, count, len(forward.args.args) - 1))
    return Finding(message, Severity.CRASH, Fix(changes, group=group(owner)), at=forward)


def _renamed(function: ast.FunctionDef, name: str) -> list[Change]:
    old = function.args.args[0].arg
    return [replace(node, name) for node in find(function, ast.Name) if node.id == old != name]


def _split_docstring(function: ast.FunctionDef) -> tuple[list[ast.stmt], list[ast.stmt]]:
    if ast.get_docstring(function) is None:
        return [], function.body
    return function.body[:1], function.body[1:]


def _static(function: ast.FunctionDef, name: str, start: ast.FunctionDef | None) -> list[Change]:
    parameters = ", ".join(
        [name, *filter(None, (ast.unparse(f.args).partition(", ")[2] for f in (function, start) if f))]
    )
    docstring, body = _split_docstring(function)
    setup = _split_docstring(start)[1] if start else []
    # Whole runs are moved, so that the comments between their statements go along.
    runs = groupby(setup, lambda each: is_super_call(each) or isinstance(each, ast.Pass))
    moved = [list(run) for is_dropped, run in runs if not is_dropped]
    parts = [docstring, *moved, body]
    holes = {f"part{number}": part for number, part in enumerate(parts) if part}
    decorators = "".join(f"@{ast.unparse(each)}\n" for each in function.decorator_list)
    template = f"@staticmethod\n{decorators}def {function.name}({parameters}):\n" + "\n".join(
        f"    ${hole}" for hole in holes
    )
    return [*_renamed(function, name), replace(function, template, **holes)]


def _with_nones(result: ast.Return, count: int, inputs: int) -> Change:
    """Each new argument needs a gradient."""
    assert result.value is not None
    items = result.value.elts if isinstance(result.value, ast.Tuple) else [result.value]
    star = "*" if inputs > 1 and items == [result.value] else ""
    holes = {f"item{number}": item for number, item in enumerate(items)}
    return replace(result, "return " + ", ".join([*(f"{star}${hole}" for hole in holes), *["None"] * count]), **holes)
