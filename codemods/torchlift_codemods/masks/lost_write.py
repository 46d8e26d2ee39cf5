import ast

from torchlift.api import (
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Reference,
    Severity,
    last_name,
    rule,
    vocabulary,
)
from torchlift_codemods._selection import makes_copy
from torchlift_codemods._shared import receiver
from torchlift_codemods.masks._write_back import LostWrite, write_back


@rule(ast.Expr, ast.Assign, ast.AugAssign, cost=Cost.HIGH)
def masks_lost_write(statement: ast.Expr | ast.Assign | ast.AugAssign, context: Context) -> Finding | None:
    """`x[mask].fill_(v)` fills a copy and throws it away; so does any write through a mask, list or index tensor.

    Making the write take effect changes results, and a dead line can be wrong, so this is a repair.
    A tensor that only one name refers to is replaced, which is safe for autograd.

    Before:
        def deviation(table: torch.Tensor):
            spread = table.std(dim=0)
            spread[spread < 1e-9].fill_(1.0)
            return spread
    After (repair):
        def deviation(table: torch.Tensor):
            spread = table.std(dim=0)
            spread = torch.where(spread < 1e-9, 1.0, spread)
            return spread

    Where a caller or an alias must see the write, it stays in place. A mask of lower rank picks rows, which
    `masked_fill_` would not.

    Before:
        def silence(levels: torch.Tensor):
            levels[levels < 0].zero_()
            levels[levels.sum(dim=1) > 1].mul_(0.5)
    After (repair):
        def silence(levels: torch.Tensor):
            levels.masked_fill_(levels < 0, 0)
            levels[levels.sum(dim=1) > 1] *= 0.5

    Before:
        def mark(rows: torch.Tensor):
            rows[[0, 2]][:, 0] = 1.0
    After (repair):
        def mark(rows: torch.Tensor):
            rows[[0, 2], 0] = 1.0

    Numbers and slices give views, and an index of unknown kind may be a number.

    Leaves alone:
        def prepare(table: torch.Tensor, row: int, where):
            table[row].fill_(0.0)
            table[:, 1:].mul_(2)
            table[where].zero_()
    """
    if type(statement) is ast.Assign and type(statement.targets[0]) is ast.Name:
        return None
    written, call = _written(statement, context)
    path = _path(written) if written is not None else []
    for node in reversed(path):
        if (
            receiver(node, *vocabulary.SELECTING)
            and call is not None
            and not context.resolve(getattr(node, "func", node))
        ):
            return Finding(f"`{context.source(node)}` is a copy, so this write is lost", Severity.WRONG_RESULT)
        if isinstance(node, ast.Subscript) and makes_copy(node, context) and _is_tensor(node, call, context):
            is_direct = call is not None and all(
                each is node or last_name(each) == "data" for each in path[: path.index(node) + 1]
            )
            changes = write_back(LostWrite(statement, node, call if is_direct else None), context)
            note = f"the write now reaches `{context.source(node.value)}`"
            fix = Fix(changes, FixClass.REPAIR, note, reference=Reference.WRITES_LAND) if changes else None
            return Finding(f"`{context.source(node)}` is a copy, so this write is lost", Severity.WRONG_RESULT, fix)
    return None


def _written(statement: ast.stmt, context: Context) -> tuple[ast.expr | None, ast.Call | None]:
    """The expression that the statement writes into, and the call that does it."""
    match statement:
        case ast.Assign([ast.Subscript(base) | ast.Attribute(ast.Subscript() as base, "data")]):
            return base, None
        case ast.AugAssign(ast.Subscript(base) | ast.Attribute(ast.Subscript() as base, "data")):
            return base, None
        case ast.Expr(ast.Call(function, given) as call):
            method = last_name(function) or ""
            if given and isinstance(given[0], ast.Subscript | ast.Attribute) and _path(given[0]):
                if (context.resolve(function) or "").startswith("torch.nn.init."):
                    return given[0], call
            if isinstance(function, ast.Attribute) and _is_write(method):
                return function.value, call
    return None, None


def _is_write(method: str) -> bool:
    return vocabulary.is_in_place(method) and method not in vocabulary.IN_PLACE_METADATA | {"share_memory_"}


def _path(node: ast.expr) -> list[ast.expr]:
    """The steps that lead to the written expression, outermost first. Empty if none of them could copy."""
    path: list[ast.expr] = []
    while True:
        method = last_name(node.func) or "" if isinstance(node, ast.Call) else ""
        is_step = method in vocabulary.RESHAPING or method in vocabulary.SELECTING or _is_write(method)
        if isinstance(node, ast.Subscript) or (isinstance(node, ast.Attribute) and node.attr in ("data", "T")):
            path.append(node)
            node = node.value
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and is_step:
            path.append(node)
            node = node.func.value
        else:
            return path


def _is_tensor(selection: ast.Subscript, call: ast.Call | None, context: Context) -> bool:
    """NumPy and pandas lose such writes too, but their code is not ours to change."""
    base = context.value(selection.value)
    if call is not None or base.probably(Kind.TENSOR | Kind.BATCH):
        return True
    return (
        base.kinds is Kind.UNKNOWN
        and context.value(selection.slice).is_tensor
        and context.value(selection.slice).dtype == "bool"
    )
