import ast

from torchlift.api import (
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Severity,
    call_taking,
    literal,
    parent,
    replace,
    rule,
)
from torchlift_codemods.graph._arms import is_number
from torchlift_codemods.graph._handing import next_reads
from torchlift_codemods.graph._syntax import builtin, is_scripted

_MOST_PLACES = 200


@rule(ast.Call, named=["sqrt"], cost=Cost.HIGH)
def graph_numpy_constant(call: ast.Call, context: Context) -> Finding | None:
    """A NumPy constant is a tensor to the compiler wherever it was made, so a test that it reaches depends on data.

    `math.sqrt` gives the same bits.

    Before:
        def activated(x: torch.Tensor, gain):
            return x.relu() * gain if gain != 1 else x.relu()

        def block(x: torch.Tensor):
            return activated(x, gain=np.sqrt(2)) + x
    After (unsafe):
        def activated(x: torch.Tensor, gain):
            return x.relu() * gain if gain != 1 else x.relu()

        def block(x: torch.Tensor):
            return activated(x, gain=math.sqrt(2)) + x

    Leaves alone:
        def block(x: torch.Tensor):
            return x.relu() * np.sqrt(2)
    """
    if len(call.args) != 1 or call.keywords or not is_number(call.args[0]) or literal(call.args[0]) <= 0:
        return None
    if context.resolve(call.func) != "numpy.sqrt" or is_scripted(call) or not _is_only_for_tests(call, context):
        return None
    fix = Fix([replace(call, "math.sqrt($x)", x=call.args[0])], FixClass.UNSAFE, "the number is Python's float")
    return Finding("this NumPy number reaches a test in compiled code, and breaks the graph", Severity.GRAPH_BREAK, fix)


def _is_only_for_tests(constant: ast.expr, context: Context) -> bool:
    """Whether it reaches such a test, and nothing on the way could tell it from Python's float."""
    is_tested = False
    pending = [constant]
    converted: set[ast.expr] = set()
    for node in pending:
        above, later = parent(node), next_reads(node, context) or []
        is_told_apart = isinstance(above, ast.Attribute | ast.Return)
        if isinstance(above, ast.BinOp):
            other = context.value(above.right if above.left is node else above.left)
            is_told_apart = other.may_be(Kind.ARRAY)  # beside one, only NumPy's float widens the dtype
            later = [] if other.probably(Kind.TENSOR) else [above]
        elif isinstance(above, ast.Call) and builtin(above, context) == "float":
            converted.add(above)
            later = [above]
        elif isinstance(above, ast.Compare) and not isinstance(above.ops[0], ast.Is | ast.IsNot):
            is_tested |= isinstance(parent(above), ast.If | ast.IfExp | ast.BoolOp) and context.may_be_compiled(above)
        elif taker := call_taking(above if isinstance(above, ast.List | ast.Tuple) else node):
            is_told_apart = context.resolve(taker[0].func) is not None  # `torch.tensor` makes a double of NumPy's
        if node in converted:
            converted.update(later)
        elif is_told_apart or len(pending) > _MOST_PLACES:
            return False
        pending += [each for each in later if each not in pending]
    return is_tested
