import ast

from torchlift.api import Change, Code, Context, Finding, Fix, Severity, code, dotted, find, parent, replace, rule
from torchlift_codemods._shared import all_arguments, body_around
from torchlift_codemods.api._old_function import direct_call, group, is_function, is_static, method, obstacle


@rule(ast.Call, named=["Function", "InplaceFunction"])
def api_function_instance(call: ast.Call, context: Context) -> Finding | None:
    """Calling an instance of an `autograd.Function` raises. Its `apply` takes the inputs, and then the old state.

    Before:
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, factor):
                return x * factor

            @staticmethod
            def backward(ctx, grad):
                return grad, None

        def doubled(x: torch.Tensor):
            return Scale(factor=2)(x)
    After (safe):
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, factor):
                return x * factor

            @staticmethod
            def backward(ctx, grad):
                return grad, None

        def doubled(x: torch.Tensor):
            return Scale.apply(x, 2)
    """
    owner = context.project_class(call.func)
    forward = method(owner, "forward") if owner is not None and is_function(owner, context) else None
    if owner is None or forward is None or (not is_static(forward) and obstacle(owner, context)):
        return None
    holder, readers = _holder(call, context)
    calls = [direct_call(each) for each in readers]
    if not any(calls):
        return None  # `Fn().apply` works
    message = f"calling an instance of `{owner.name}` raises; use `{owner.name}.apply`"
    used = [each for each in calls if each is not None and not each.keywords]
    state = _state(call, owner, forward, len(used[0].args), context) if used else None
    if state is None or (len(used) != len(calls) and (state or not holder)):
        return Finding(message, Severity.CRASH)
    if holder is None:
        changes = [replace(used[0], "$f.apply($inputs, $state)", f=call.func, inputs=used[0].args, state=state)]
    elif not state:
        changes = [replace(call, "$f.apply", f=call.func)]
    else:
        changes = _kept_as_arguments(call, holder, used, state)
    return Finding(message, Severity.CRASH, Fix(changes, group=group(owner)))


def _holder(call: ast.Call, context: Context) -> tuple[ast.expr | None, list[ast.expr]]:
    """What the instance is assigned to, and where it is read."""
    match parent(call):
        case ast.Assign([ast.Name() as target]):
            return target, context.readers(call) or []
        case ast.Assign([ast.Attribute(ast.Name()) as target]):
            scope = parent(body_around(call)) or body_around(call)
            same = [
                each for each in find(scope, ast.Attribute) if dotted(each) == dotted(target) and each is not target
            ]
            return target, [*same]
    return None, [call]


def _state(
    call: ast.Call, owner: ast.ClassDef, forward: ast.FunctionDef, inputs: int, context: Context
) -> list[ast.expr | Code] | None:
    """The constructor's arguments by position, since `apply` takes no keywords."""
    if not all_arguments(call):
        return []
    start = method(owner, "__init__")
    if start is not None and is_static(forward):
        return None
    signature = start.args if start else forward.args
    names = [each.arg for each in signature.args[1 if start else 1 + inputs :]]
    defaults = dict(zip(reversed(names), reversed(signature.defaults), strict=False))
    given = context.bind(call, *names)
    if given is None:
        return None
    needed = names[: max(map(names.index, given)) + 1]
    if any(name not in given and not isinstance(defaults.get(name), ast.Constant) for name in needed):
        return None
    return [given.get(name) or code(ast.unparse(defaults[name])) for name in needed]


def _kept_as_arguments(
    call: ast.Call, holder: ast.expr, calls: list[ast.Call], state: list[ast.expr | Code]
) -> list[Change]:
    """Not a lambda, which would keep the module from being pickled."""
    name, function = f"{dotted(holder)}_arguments", ast.unparse(call.func)
    changes = [replace(holder, name), replace(call, "($state,)", state=state)]
    return changes + [replace(each, f"{function}.apply($inputs, *{name})", inputs=each.args) for each in calls]
