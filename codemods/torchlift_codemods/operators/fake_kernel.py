import ast
import re

from torchlift.api import (
    Change,
    Context,
    Finding,
    Fix,
    FixClass,
    Operator,
    Severity,
    ancestors,
    dotted,
    find,
    function_of,
    insert_before,
    last_name,
    literal,
    replace,
    rule,
)
from torchlift_codemods._origins import outermost_statement

_REGISTRATIONS = ("register_fake", "impl_abstract")


@rule(ast.Call, if_text=r"torch\.ops|import .*\bops|custom_op|import torch_|from torch_", needs_run=True)
def operators_fake_kernel(call: ast.Call, context: Context) -> Finding | None:
    """An operator without a fake kernel breaks the graph, since the compiler cannot tell the shape of its result.

    `migrate` calls the operator on inputs of several sizes, writes `torch.library.register_fake` from what it
    returns, and keeps that only if `opcheck` passes and the caller then compiles. The registration is skipped
    once the library ships its own. A CompositeImplicitAutograd kernel takes no fake kernel, so it is wrapped in a
    new operator that has one. Without a run, only the project's own operators can be reported.

    Reports:
        library = torch.library.Library("shapes", "DEF")
        library.define("corners(Tensor x) -> Tensor")

        def outline(x: torch.Tensor):
            return torch.ops.shapes.corners(x)
    """
    key = context.operator_name(call)
    if key is None or function_of(call) is None:
        return None
    tree = list(ancestors(call))[-1]
    calls = [each for each in find(tree, ast.Call) if function_of(each) and context.operator_name(each) == key]
    if call is not calls[0]:
        return None
    observed = [each for each in context.operators_behind(call) if not _is_registered(each.name, tree, context)]
    if not observed:
        return _unobserved(key, tree, context)
    operator = observed[0]
    message = f"the operator {operator.name} has no fake kernel, so the compiler cannot tell the shape of its result"
    is_direct = (context.resolve(call.func) or "").startswith("torch.ops.")
    if not operator.body or (operator.is_composite and not is_direct):
        return Finding(f"{message}; write one with `torch.library.register_fake`", Severity.GRAPH_BREAK)
    holder = outermost_statement(call)
    if operator.is_composite:
        name, changes = _wrapped(operator, calls, holder, context)
    else:
        name, changes = operator.name, [_registration(operator, call, holder, context)]
    note = "the fake kernel describes the results that were observed"
    return Finding(message, Severity.GRAPH_BREAK, Fix(changes, FixClass.UNSAFE, note, operator=name))


def _unobserved(name: str, tree: ast.AST, context: Context) -> Finding | None:
    short, whole = re.escape(name.rpartition("::")[2]), re.escape(name)
    is_ours = context.project_has(rf"""define\(\s*["']({short}\(|{whole}\b)|custom_op\(\s*["']{whole}["']""")
    has_one = context.project_has(r"""register_fake|impl_abstract|["'](Meta|CompositeImplicitAutograd)["']""")
    if (
        "::" not in name
        or not is_ours
        or has_one
        or any(last_name(each) in _REGISTRATIONS for each in find(tree, ast.Attribute))
    ):
        return None
    return Finding(
        f"the operator {name} has no fake kernel in this project; `migrate` can write one", Severity.GRAPH_BREAK
    )


def _is_registered(name: str, tree: ast.AST, context: Context) -> bool:
    decorators = [each for function in find(tree, ast.FunctionDef) for each in function.decorator_list]
    with_kernels = {dotted(each) for each in decorators}
    for function in find(tree, ast.FunctionDef):
        for decorator in function.decorator_list:
            if (
                isinstance(decorator, ast.Call)
                and decorator.args
                and literal(decorator.args[0]) in (name, _wrapper_name(name))
            ):
                if last_name(decorator.func) in _REGISTRATIONS or literal(decorator.args[0]) != name:
                    return True
                if f"{function.name}.register_fake" in with_kernels:
                    return True
    return False


def _wrapper_name(name: str) -> str:
    namespace, _, short = name.partition("::")
    return f"{namespace}_opaque::{short}"


def _kernel(operator: Operator, decorator: str, holder: ast.stmt, context: Context, indent: str = "") -> str:
    name = context.unused_name([f"_{operator.name.rpartition('::')[2].replace('.', '_')}_fake"], holder)
    lines = [f"@{decorator}", f"def {name}({operator.parameters}):", *(f"    {line}" for line in operator.body)]
    return "".join(f"{indent}{line}\n" for line in lines)


def _registration(operator: Operator, call: ast.Call, holder: ast.stmt, context: Context) -> Change:
    decorator = f'torch.library.register_fake("{operator.name}")'
    if context.callee(call) is not None:  # the project's own `custom_op`, which no library will supply
        return insert_before(holder, _kernel(operator, decorator, holder, context) + "\n")
    comment = "# Tells torch.compile the shape of the result. Skipped once the library does so itself.\n"
    test = f'if not torch._C._dispatch_has_kernel_for_dispatch_key("{operator.name}", "Meta"):\n\n'
    return insert_before(holder, comment + test + _kernel(operator, decorator, holder, context, "    ") + "\n")


def _wrapped(operator: Operator, calls: list[ast.Call], holder: ast.stmt, context: Context) -> tuple[str, list[Change]]:
    namespace, _, short = operator.name.partition("::")
    name, wrapper = _wrapper_name(operator.name), context.unused_name([f"{short}_opaque"], holder)
    positional, _, named = (re.sub(r"=[^,]*", "", part) for part in operator.parameters.partition("*, "))
    passed = positional + ", ".join(f"{each}={each}" for each in named.split(", ") if each)
    template = (
        "# The operator reads its data, which torch.compile cannot trace; this wrapper hides it and gives the shape.\n"
        f'@torch.library.custom_op("{name}", mutates_args=(), schema={operator.schema!r})\n'
        f"def {wrapper}({operator.parameters}):\n"
        f"    return torch.ops.{namespace}.{short}({passed})\n\n\n"
        f"{_kernel(operator, f'{wrapper}.register_fake', holder, context)}\n"
    )
    return name, [insert_before(holder, template), *(replace(call.func, wrapper) for call in calls)]
