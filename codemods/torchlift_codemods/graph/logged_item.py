import ast

from torchlift.api import (
    Code,
    Context,
    Cost,
    Finding,
    Kind,
    Severity,
    code,
    dotted,
    find,
    function_of,
    last_name,
    parent,
    remove,
    replace,
    rule,
)
from torchlift_codemods._shared import all_arguments
from torchlift_codemods.graph._messages import log_of
from torchlift_codemods.graph._sharing import may_be_written
from torchlift_codemods.graph._syntax import graph_fix, is_scripted


@rule(ast.Return, if_text=r"\.item\(\)", cost=Cost.HIGH)
def graph_logged_item(end: ast.Return, context: Context) -> Finding | None:
    """A number that is read only for a log splits the graph in two, and has the GPU wait half way.

    The read moves to the function's end, where nothing is left to split off. The log still gets numbers.

    Before:
        def fit(x: torch.Tensor, target: torch.Tensor, log: dict):
            size = x.abs().mean()
            log["size"] = size.item()
            error = (x - target).square().mean()
            return error + size / 10
    After (unsafe):
        def fit(x: torch.Tensor, target: torch.Tensor, log: dict):
            size = x.abs().mean()
            error = (x - target).square().mean()
            result = error + size / 10
            log["size"] = size.item()
            return result

    Leaves alone:
        def fit(x: torch.Tensor, log: dict):
            size = x.abs().mean()
            log["size"] = size.item()
            return size
    """
    function = function_of(end)
    if function is None or parent(end) is not function or end.value is None:
        return None
    logs = [each for each in function.body if log_of(each)]
    if not logs or is_scripted(end) or not context.may_be_compiled(end):
        return None
    block = function.body[function.body.index(logs[0]) : function.body.index(end) + 1]
    rest = [each for each in block if each not in logs]
    if not any(_computes(each, context) for each in rest) or not all(_can_wait(each, block, context) for each in logs):
        return None
    moved = {f"log{index}": _copy_of(each) for index, each in enumerate(logs)}
    lines = [each.template.replace("$", f"${name}_") for name, each in moved.items()]
    holes = {f"{name}_{key}": hole for name, each in moved.items() for key, hole in each.holes.items()}
    if _computes(end, context):
        name = context.unused_name(["result"], end)
        lines = [f"{name} = $value", *lines, f"return {name}"]
    else:
        lines.append("return $value")
    changes = [*map(remove, logs), replace(end, "\n".join(lines), value=end.value, **holes)]
    fix = graph_fix(changes, "where the rest raises, nothing is logged")
    return Finding("reading a number for a log splits the graph here", Severity.GRAPH_BREAK, fix, at=logs[0])


def _copy_of(log: ast.stmt) -> Code:
    """From its parts, since the statement itself is removed."""
    match log:
        case ast.Expr(ast.Call(function) as call):
            return code("$function($given)", function=function, given=all_arguments(call))
    assert isinstance(log, ast.Assign)
    return code("$target = $number", target=log.targets[0], number=log.value)


def _computes(statement: ast.stmt, context: Context) -> bool:
    made = (each for each in find(statement, ast.expr) if isinstance(each, ast.Call | ast.BinOp))
    return any(context.value(each).may_be(Kind.TENSOR) for each in made)


def _can_wait(statement: ast.stmt, block: list[ast.stmt], context: Context) -> bool:
    """Whether it would log the same at the end, and nothing before that looks at the log."""
    log = log_of(statement)
    assert log is not None
    later = [each for each in block[block.index(statement) + 1 :] if not log_of(each)]
    recording = statement.value if isinstance(statement, ast.Expr) else None
    parts: list[ast.AST] = [*all_arguments(recording)] if isinstance(recording, ast.Call) else [statement]
    if context.value(log).may_be(Kind.TENSOR | Kind.ARRAY) or not all(map(context.is_pure, parts)):
        return False
    read = [each for each in find(statement, ast.expr) if isinstance(each, ast.Name | ast.Attribute) and dotted(each)]
    if any(context.value(each).may_be(Kind.TENSOR) and may_be_written(each, context, only_later=True) for each in read):
        return False
    names = {dotted(each) for each in read}
    # A layer may update its own tensors, so only local ones are sure to stay as they are.
    if any(isinstance(each, ast.Attribute) and context.value(each).may_be(Kind.TENSOR) for each in read):
        return False
    for node in (node for each in later for node in ast.walk(each)):
        if (isinstance(node, ast.Return) and node is not block[-1]) or isinstance(node, ast.Yield):
            return False
        if dotted(node) in names and isinstance(node.ctx, ast.Store | ast.Del):  # type: ignore[attr-defined]
            return False
        if dotted(node) == dotted(log) and not _is_handed_back(node, block[-1]):
            return False
        if isinstance(node, ast.Call) and (callee := context.callee(node)):
            if any(last_name(each) == last_name(log) for each in find(callee, ast.expr)):
                return False
    return True


def _is_handed_back(node: ast.AST, end: ast.stmt) -> bool:
    """A container that is returned whole has its entries by the time that anyone looks."""
    above = parent(node)
    return isinstance(node, ast.Name) and (above is end or (isinstance(above, ast.Tuple) and parent(above) is end))
