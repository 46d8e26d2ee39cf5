import ast

from torchlift.api import ASYNC_NAME, Context, Finding, Fix, Severity, last_name, parent, replace, rule

_TAKE_NON_BLOCKING = ("cuda", "to", "type", "copy_")


@rule(ast.keyword, ast.arg, named=[ASYNC_NAME])
def legacy_async(node: ast.keyword | ast.arg, context: Context) -> Finding | None:
    """`async` is a reserved word since Python 3.7, so a file with `.cuda(async=True)` cannot even be imported.

    Before:
        def upload(x: torch.Tensor):
            return x.cuda(async=True)
    After (safe):
        def upload(x: torch.Tensor):
            return x.cuda(non_blocking=True)
    """
    call = parent(node)
    if isinstance(node, ast.keyword) and isinstance(call, ast.Call) and last_name(call.func) in _TAKE_NON_BLOCKING:
        fix = Fix([replace(node, "non_blocking=$value", value=node.value)])
        return Finding("`async` is a syntax error; the argument is `non_blocking` now", Severity.CRASH, fix)
    return Finding("`async` is a reserved word, so this file cannot be imported; rename it", Severity.CRASH)
