import ast

from torchlift.api import Change, Context, Cost, Finding, Kind, Severity, dotted, find, parent, remove, replace, rule
from torchlift_codemods.graph._handing import next_reads
from torchlift_codemods.graph._syntax import graph_fix, is_scripted

_WHOLE = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv)
_DEEPEST = 8


@rule(ast.Call, named=["array", "asarray"], cost=Cost.HIGH)
def graph_numpy_sizes(call: ast.Call, context: Context) -> Finding | None:
    """A shape that is put into an array is data to the compiler, and so is each size that is worked out from it.

    Where only single sizes are taken from the results, the arithmetic is done on Python's integers.

    Before:
        def grid(image: torch.Tensor):
            shape = np.array(image.shape[-2:])
            cells = (shape + 1) // 2
            return image.new_ones(cells[0], cells[1]) * image.mean()
    After (unsafe):
        def grid(image: torch.Tensor):
            shape = image.shape[-2:]
            cells = [(size + 1) // 2 for size in shape]
            return image.new_ones(cells[0], cells[1]) * image.mean()
    """
    match parent(call), call.args:
        case ast.Assign([ast.Name() as target]) as statement, [given] if not call.keywords:
            pass
        case _:
            return None
    if context.resolve(call.func) not in ("numpy.array", "numpy.asarray") or not context.value(given).only(Kind.SIZE):
        return None
    readers = context.readers(target) or []
    if not readers or not context.may_be_compiled(call) or is_scripted(call):
        return None
    size = context.unused_name(["size", "length"], statement)
    changes: list[Change] = [remove(statement) if dotted(given) == target.id else replace(call, "$x", x=given)]
    for reader in readers:
        term = _term_around(reader, context)
        if not isinstance(reader, ast.Name) or context.bindings(reader) != [target]:
            return None
        if not _is_only_indexed(term, 1, context, _DEEPEST):
            return None
        if term is not reader:
            changes += [replace(reader, size), replace(term, f"[$term for {size} in {target.id}]", term=term)]
    fix = graph_fix(changes, "the sizes stay Python's integers")
    return Finding("sizes that pass through an array depend on data for the compiler", Severity.GRAPH_BREAK, fix)


def _term_around(node: ast.expr, context: Context) -> ast.expr:
    """As far as it is combined with what may be single integers."""
    while isinstance(above := parent(node), ast.BinOp) and isinstance(above.op, _WHOLE):
        other = above.right if above.left is node else above.left
        is_many = any(
            context.value(each).may_be(Kind.ARRAY | Kind.TENSOR | Kind.SIZE) for each in find(other, ast.expr)
        )
        if is_many or context.value(other).may_be(Kind.SEQUENCE) or not context.is_pure(other):
            break
        node = above
    return node


def _is_only_indexed(node: ast.expr, lists: int, context: Context, depth: int) -> bool:
    """`lists` is how many subscripts away the sizes are."""
    above = parent(node)
    if isinstance(above, ast.Subscript) and above.value is node and isinstance(above.ctx, ast.Load):
        is_single = isinstance(above.slice, ast.Constant | ast.UnaryOp) or context.value(above.slice).is_int
        if not is_single or lists > 1:
            return is_single and _is_only_indexed(above, lists - 1, context, depth)
        return not isinstance(parent(above), ast.Attribute)
    if isinstance(above, ast.ListComp) and above.elt is node:
        return _is_only_indexed(above, lists + 1, context, depth)
    reads = next_reads(node, context) if depth else None
    return bool(reads) and all(_is_only_indexed(each, lists, context, depth - 1) for each in reads or ())
