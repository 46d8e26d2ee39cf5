import ast

from torchlift.api import Context, Cost, Finding, Kind, Severity, last_name, replace, rule
from torchlift_codemods._shared import fix_by_evidence, is_sure
from torchlift_codemods.masks._counting import users_of
from torchlift_codemods.masks._uses import STRICT_TAKERS, final_readers, inverted, is_built_as_mask, mask_taker


@rule(ast.BinOp, cost=Cost.HIGH)
def masks_subtraction(node: ast.BinOp, context: Context) -> Finding | None:
    """`1 - mask` and `a - b` raise on boolean masks, which comparisons have given since PyTorch 1.2.

    Before:
        def padded(scores: torch.Tensor, tokens: torch.Tensor):
            real = tokens != 0
            return scores.masked_fill(1 - real, -1e4)
    After (safe):
        def padded(scores: torch.Tensor, tokens: torch.Tensor):
            real = tokens != 0
            return scores.masked_fill(~real, -1e4)

    Where the result is counted with, or given to an operator that takes no booleans, it stays a number.

    Before:
        def misses(x: torch.Tensor, y: torch.Tensor):
            return (1 - (x > 0)) + (1 - (y > 0))
    After (safe):
        def misses(x: torch.Tensor, y: torch.Tensor):
            return (1 - (x > 0).long()) + (1 - (y > 0).long())

    Leaves alone:
        def blend(x: torch.Tensor, y: torch.Tensor):
            weight = (x > 0).float()
            return weight * x + (1 - weight) * y
    """
    if not isinstance(node.op, ast.Sub) or isinstance(node.right, ast.Constant):
        return None
    mask = inverted(node)
    if mask is None and not is_built_as_mask(node.right, context):
        return None
    if mask is None and not (
        is_boolean_tensor(node.left, node, context) and is_boolean_tensor(node.right, node, context)
    ):
        return None
    value = context.value(node.right)
    if mask is not None and not is_boolean_tensor(mask, node, context):
        taker = mask_taker(node, context)
        if value.dtype is not None or not isinstance(taker, ast.Call) or last_name(taker.func) not in STRICT_TAKERS:
            return None
        # Whatever the dtype, this raises today: in the subtraction if boolean, in the call if not.
        fix = fix_by_evidence([replace(node, "~$m.bool()", m=mask)], proven=True)
        return Finding("`1 - mask` raises on a boolean mask, and any other mask raises here", Severity.CRASH, fix)
    readers = final_readers(node, context) or []
    if mask is not None:
        users = users_of(node, context)
        if users.counting and not users.masking:
            changes = [replace(mask, "$m.long()", m=mask)]
        else:
            changes = [replace(node, "~$m", m=mask), *(replace(each, "$x.long()", x=each) for each in users.counting)]
    elif readers and all(mask_taker(reader, context) for reader in readers):
        changes = [replace(node, "$a ^ $b", a=node.left, b=node.right)]
    else:
        changes = [replace(node, "$a.byte() - $b.byte()", a=node.left, b=node.right)]
    fix = fix_by_evidence(changes, proven=is_sure(value) and value.is_proven)
    return Finding("subtraction raises on boolean masks", Severity.CRASH, fix)


def is_boolean_tensor(node: ast.expr, whole: ast.expr, context: Context) -> bool:
    """NumPy's booleans and Python's still count as numbers, so the kind must be known."""
    value = context.value(node)
    return value.dtype == "bool" and (
        value.is_tensor or (value.kinds is Kind.UNKNOWN and context.value(whole).is_tensor)
    )
