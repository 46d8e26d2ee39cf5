import ast

from torchlift.api import (
    Context,
    Cost,
    Finding,
    Severity,
    block_of,
    call_taking,
    insert_before,
    last_name,
    literal,
    method_call,
    parent,
    rule,
)
from torchlift_codemods._shared import receiver
from torchlift_codemods.graph._selected import has_selection
from torchlift_codemods.graph._syntax import guard_fix, is_scripted

#: The compiler asks whether the operand of these is empty.
_ASKING = ("logsumexp", "softmax", "log_softmax")


@rule(ast.Call, named=["view", "reshape"], cost=Cost.HIGH)
def compile_selected_rows(call: ast.Call, context: Context) -> Finding | None:
    """Contrastive losses drop the diagonal with `x[~eye].view(n, -1)`, and the compiler cannot tell if any is left.

    With `--compile`, `torch._check` tells it so before a softmax or `logsumexp` that takes those rows.
    """
    source, statement = receiver(call, "view", "reshape"), parent(call)
    if not context.is_for_compiler or source is None or len(call.args) != 2 or literal(call.args[1]) != -1:
        return None
    if not isinstance(source, ast.Subscript) or not has_selection(source, context):
        return None
    if not isinstance(statement, ast.Assign) or not context.may_be_compiled(call) or is_scripted(call):
        return None
    block = block_of(statement)
    readers = [each for each in context.readers(call) or () if _is_asked(each)]
    later = block[block.index(statement) + 1 :]
    if not readers or not later or any(_is_checked(each) for each in context.readers(call) or ()):
        return None
    template = f"if torch.compiler.is_compiling():\n    torch._check({ast.unparse(readers[0])}.numel() > 0)"
    note = "eager runs are as before; once compiled, rows with no element raise"
    message = "the compiler cannot tell whether this selection is empty, which breaks the graph"
    return Finding(message, Severity.GRAPH_BREAK, guard_fix([insert_before(later[0], template)], note))


def _is_asked(reader: ast.expr) -> bool:
    called, taker = method_call(reader), call_taking(reader)
    return (called[0] if called else last_name(taker[0].func) if taker else None) in _ASKING


def _is_checked(reader: ast.expr) -> bool:
    called = method_call(reader)
    taker = call_taking(parent(called[1]) or reader) if called else None
    return taker is not None and last_name(taker[0].func) == "_check"
