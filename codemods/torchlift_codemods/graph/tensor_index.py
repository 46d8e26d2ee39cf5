import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Kind,
    Role,
    Severity,
    find,
    function_of,
    method_call,
    parent,
    replace,
    rule,
    same_tree,
    vocabulary,
)
from torchlift_codemods._shared import receiver
from torchlift_codemods.graph._conditions import is_backed, reads_tensor
from torchlift_codemods.graph._dtypes import dtype_of, have_one_dtype
from torchlift_codemods.graph._syntax import builtin, graph_fix, is_scripted, operation

_NOTE = "the index stays a tensor, on its own device"


@rule(ast.Call, named=["int", "item"], cost=Cost.HIGH)
def graph_tensor_index(read: ast.Call, context: Context) -> Finding | None:
    """A label that is read into Python only to index with breaks the graph. A tensor of one element indexes as well.

    Before:
        def margins(scores: torch.Tensor, labels: torch.Tensor):
            shifted = scores.clone()
            for row in range(scores.size(0)):
                label = int(labels[row].sum() > 0)
                shifted[row, label] = scores[row, label].cos()
            return shifted
    After (unsafe):
        def margins(scores: torch.Tensor, labels: torch.Tensor):
            shifted = scores.clone()
            for row in range(scores.size(0)):
                label = (labels[row].sum() > 0).long().view(1)
                shifted[row, label] = scores[row, label].squeeze(0).cos().to(shifted.dtype)
            return shifted
    """
    match parent(read):
        case ast.Assign([ast.Name() as name]) if context.is_local(name) and function_of(read):
            readers = context.readers(read) or []
        case _:
            return None
    items = [item for each in readers if (item := _indexed_with(each))]
    if not items or len(items) < len(readers) or not context.may_be_compiled(read) or is_scripted(read):
        return None
    number = read.args[0] if builtin(read, context) == "int" and len(read.args) == 1 else read
    source = receiver(number, "item") or number
    if source is read or not context.value(source).probably(Kind.TENSOR) or _is_written(source):
        return None
    if any(context.definition(each) is not read for each in readers):
        return None
    if any(context.branches_around(each, reads_tensor) for each in readers):
        return None  # that break comes first, and its fix needs a plain index
    changes: list[Change] = [replace(read, "$x.long().view(1)", x=source)]
    for reader, item in zip(readers, items, strict=True):
        own = _adapted(item, context) if _is_of_tensor(item, context) and _leads(reader, item, context) else None
        if own is None:
            return None
        changes += own
    return Finding("reading an index into Python breaks the graph", Severity.GRAPH_BREAK, graph_fix(changes, _NOTE))


def _adapted(item: ast.Subscript, context: Context) -> list[Change] | None:
    if isinstance(item.ctx, ast.Load):
        if not _is_consumed(item, context):
            return None
        return [] if _is_squeezed(item) else [replace(item, "$x.squeeze(0)", x=item)]
    match parent(item):
        case ast.AugAssign():
            return []
        case ast.Assign([_], value) if context.value(value).only(Kind.NUMBER):
            return []
        case ast.Assign([_], value) if context.value(value).probably(Kind.TENSOR):
            # A write at a plain index casts, and one at a tensor raises.
            if have_one_dtype(dtype_of(value, context), dtype_of(item.value, context)):
                return []
            return [replace(value, "$x.to($base.dtype)", x=value, base=item.value)]
    return None


def _is_of_tensor(item: ast.Subscript, context: Context) -> bool:
    """A list takes a tensor for an index too, and would lose a dimension of its element."""
    base = context.value(item.value)
    return base.probably(Kind.TENSOR) and (isinstance(item.slice, ast.Tuple) or is_backed(base))


def _indexed_with(index: ast.expr) -> ast.Subscript | None:
    above = parent(index)
    whole = above if isinstance(above, ast.Tuple) else index
    item = parent(whole)
    return item if isinstance(item, ast.Subscript) and item.slice is whole else None


def _parts(item: ast.Subscript) -> list[ast.expr]:
    return item.slice.elts if isinstance(item.slice, ast.Tuple) else [item.slice]


def _leads(index: ast.expr, item: ast.Subscript, context: Context) -> bool:
    """Whether the dimension that a tensor adds comes first, where it broadcasts away."""
    others = [each for each in _parts(item) if each is not index]
    is_alone = not any(same_tree(each, index) for each in others)
    values = [context.value(each) for each in others]
    return is_alone and all(each.only(Kind.NUMBER) and each.is_int for each in values)


def _is_consumed(item: ast.expr, context: Context) -> bool:
    """It was a view and becomes a copy, which only what computes with it at once cannot tell."""
    above = parent(item)
    if isinstance(above, ast.BinOp | ast.Compare | ast.UnaryOp):
        return True
    if any(use.role in (Role.WRITE, Role.ALTER) for use in context.uses(item)):
        return False
    call = parent(above) if isinstance(above, ast.Attribute) else above
    found = operation(call, context)
    if found is None or not isinstance(call, ast.expr):
        return False
    return found.name not in vocabulary.ALIASING or _is_consumed(call, context)


def _is_squeezed(node: ast.expr) -> bool:
    name, call = method_call(node) or ("", None)
    if call is None or call.args or call.keywords:
        return False
    return name in ("item", "squeeze") or (name == "detach" and _is_squeezed(call))


def _is_written(source: ast.expr) -> bool:
    """The index may share its memory, where the number was a copy."""
    function = function_of(source)
    items = find(function, ast.Subscript) if function else ()
    return any(not isinstance(each.ctx, ast.Load) and same_tree(_base(each), _base(source)) for each in items)


def _base(node: ast.expr) -> ast.expr:
    return _base(node.value) if isinstance(node, ast.Subscript) else node
