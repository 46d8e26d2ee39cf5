import ast
import re

from torchlift.api import (
    Context,
    Cost,
    Finding,
    Kind,
    Severity,
    block_of,
    find,
    last_name,
    literal,
    parent,
    replace,
    rule,
)
from torchlift_codemods._shared import all_arguments
from torchlift_codemods.graph._conditions import reads_tensor
from torchlift_codemods.graph._messages import LEVELS, is_message, message_function
from torchlift_codemods.graph._settings import setting_fix
from torchlift_codemods.graph._syntax import guard_fix, is_scripted

_LOST = "the message is no longer shown once the function is compiled"


@rule(ast.Call, named=["print", *LEVELS], cost=Cost.HIGH)
def graph_message(call: ast.Call, context: Context) -> Finding | None:
    """Printing, logging and warnings break the graph.

    The compiler can put off `print`, `warnings.warn` and `logging`'s functions until the graph has run, if they are
    given only text, constants and tensors. That keeps the message. Any other message is left to eager runs.

    Before:
        def scaled(x: torch.Tensor):
            y = x * 2
            print("mean", y.mean())
            return y + 1
    After (unsafe):
        torch._dynamo.config.reorderable_logging_functions.add(print)


        def scaled(x: torch.Tensor):
            y = x * 2
            print("mean", y.mean())
            return y + 1

    Before:
        def scaled(x: torch.Tensor):
            y = x * 2
            if y.max() > 1:
                print("large values in", y.shape)
            return y + 1
    After (unsafe):
        def scaled(x: torch.Tensor):
            y = x * 2
            if not torch.compiler.is_compiling() and y.max() > 1:
                print("large values in", y.shape)
            return y + 1
    """
    statement = parent(call)
    function = message_function(statement, context) if statement else None
    if not isinstance(statement, ast.Expr) or function is None or is_scripted(call):
        return None
    block = block_of(statement)
    if _ends_the_run(block[-1]) or not context.may_be_compiled(call):
        return None
    message = f"`{context.source(call.func)}` breaks the graph"
    branch = parent(statement)
    if isinstance(branch, ast.If) and tells_only(branch, context) and reads_tensor(branch.test, context):
        flag = _flag_that_is_off(branch.test, context)
        if flag and statement is block[0] and context.is_pure(branch.test):
            return _flag_first(branch.test, flag, message)
        change = replace(branch.test, "not torch.compiler.is_compiling() and $test", test=branch.test)
        fix = guard_fix([change], _LOST) if context.is_pure(branch.test) else None
        return Finding(message, Severity.GRAPH_BREAK, fix) if statement is block[0] else None
    if _can_wait(statement, context):
        setting = f"reorderable_logging_functions.add({ast.unparse(call.func)})"
        if context.project_has(re.escape(setting)) or _is_put_off(function, context):
            return None
        note = "the message is shown after the graph has run, with its tensors as they then are"
        return Finding(message, Severity.GRAPH_BREAK, setting_fix(f"torch._dynamo.config.{setting}", call, note))
    index = block.index(statement)
    if index and _needs_guard(block[index - 1], context):
        return None
    end = next((at for at in range(index, len(block)) if not _needs_guard(block[at], context)), len(block))
    if not all(_only_reads(each, context) for each in block[index:end]):
        return Finding(f"{message}; put it under `if not torch.compiler.is_compiling():`", Severity.GRAPH_BREAK)
    change = replace(block[index:end], "if not torch.compiler.is_compiling():\n    $body", body=block[index:end])
    return Finding(message, Severity.GRAPH_BREAK, guard_fix([change], _LOST))


def _is_put_off(function: str, context: Context) -> bool:
    """In this file, under any spelling: one that imports `warn` itself gets the setting with that name."""
    settings = (each for each in context.calls("add") if "reorderable_logging_functions" in ast.unparse(each.func))
    return any(context.resolve(given) == function for each in settings for given in each.args)


def _flag_that_is_off(test: ast.expr, context: Context) -> ast.expr | None:
    """Such as the `DEBUG` of `x.isnan().any() and DEBUG`."""
    parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else []
    flags = (each for each in parts if isinstance(each, ast.Name) and not context.is_local(each))
    return next((each for each in flags if [literal(value) for value in context.definitions(each)] == [False]), None)


def _flag_first(test: ast.expr, flag: ast.expr, message: str) -> Finding | None:
    """While the flag is off, no tensor is then read; and with it on, the message is still shown."""
    parts = getattr(test, "values", [])
    if parts[0] is flag:
        return None
    holes = {f"part{index}": each for index, each in enumerate(sorted(parts, key=lambda each: each is not flag))}
    change = replace(test, " and ".join(f"${name}" for name in holes), **holes)
    return Finding(message, Severity.GRAPH_BREAK, guard_fix([change], "the flag is tested first"))


def tells_only(branch: ast.If, context: Context) -> bool:
    return not branch.orelse and all(is_message(each, context) for each in branch.body)


def _ends_the_run(statement: ast.stmt) -> bool:
    called = getattr(getattr(statement, "value", None), "func", statement)
    return isinstance(statement, ast.Raise) or last_name(called) in ("exit", "quit")


def _needs_guard(statement: ast.stmt, context: Context) -> bool:
    return is_message(statement, context) and not _can_wait(statement, context)


def _only_reads(statement: ast.stmt, context: Context) -> bool:
    """Whether leaving it out loses nothing but the message."""
    calls = list(find(statement, ast.Call))[1:]
    is_text = (last_name(call.func) in ("format", "join", "keys", "repr", "time", "getLogger") for call in calls)
    return all(harmless or context.is_pure(call) for call, harmless in zip(calls, is_text, strict=True))


def _can_wait(statement: ast.stmt, context: Context) -> bool:
    call = next(find(statement, ast.Call))
    root = list(find(call.func, ast.Name))[-1:]
    if message_function(statement, context) == "logger" or any(context.is_local(name) for name in root):
        return False
    if any(last_name(each.func) in ("item", "tolist", "numpy", "float", "int") for each in find(call, ast.Call)):
        return False
    given = (each.value if isinstance(each, ast.keyword) else each for each in all_arguments(call))
    return all(_is_plain(each, context) for each in given)


def _is_plain(node: ast.expr, context: Context) -> bool:
    if isinstance(node, ast.Constant | ast.JoinedStr):
        return True
    match node:
        case ast.Call(ast.Attribute(ast.Constant(), "format")):
            return True
    return context.value(node).only(Kind.TENSOR)
