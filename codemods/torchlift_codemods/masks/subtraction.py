import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Drift,
    Finding,
    FixClass,
    Kind,
    Severity,
    Sighting,
    last_name,
    literal,
    replace,
    rule,
)
from torchlift_codemods._drift import Restoration, seen_here_or_at_twin
from torchlift_codemods._flow import carriers
from torchlift_codemods._shared import MAX_READERS, fix_by_evidence, is_sure, receiver
from torchlift_codemods.masks._counting import users_of
from torchlift_codemods.masks._uses import STRICT_TAKERS, final_readers, inverted, is_built_as_mask, mask_taker

_MESSAGE = "subtraction raises on boolean masks"


@rule(ast.BinOp, ast.UnaryOp, cost=Cost.HIGH)
def masks_subtraction(node: ast.BinOp | ast.UnaryOp, context: Context) -> Finding | None:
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
    if not isinstance(node.op, ast.Sub | ast.USub):
        return None
    sighting = seen_here_or_at_twin(node, Drift.BYTE_MASKS, context)
    is_difference = isinstance(node, ast.BinOp) and not isinstance(node.right, ast.Constant)
    found = _inferred(node, context) if is_difference and isinstance(node, ast.BinOp) else None
    if sighting is None or (found and found.fix and found.fix.kind is FixClass.SAFE):
        return found
    changes = _as_seen(node, sighting, context)
    note = "the operand is taken to be a boolean mask, as it was in the run"
    return Restoration(Drift.BYTE_MASKS, changes, note).crash(_MESSAGE) if changes else None


def _as_seen(node: ast.BinOp | ast.UnaryOp, sighting: Sighting, context: Context) -> list[Change]:
    sides = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
    tensors = [each for each in sides if not context.value(each).only(Kind.NUMBER)]
    # Today's masks are the bytes of the old rule.
    kinds = [each in ("bool", "uint8") for each in sighting.dtypes]
    is_certain = len(kinds) == len(tensors) and not sighting.is_mixed
    masks = [each for each, is_mask in zip(tensors, kinds, strict=True) if is_mask] if is_certain else tensors
    if any(receiver(each, "long", "byte") or _is_promoted(each) for each in masks):
        return []
    if not is_certain:  # this makes integers of booleans, and leaves any other number as it is
        return [replace(each, "$m * 1", m=each) for each in masks]
    if isinstance(node, ast.BinOp) and (len(masks) == 2 or inverted(node) in masks):
        return _without_subtraction(node, context)
    return [replace(each, "$m.long()", m=each) for each in masks]


def _is_promoted(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and literal(node.right) == 1


def _inferred(node: ast.BinOp, context: Context) -> Finding | None:
    mask = inverted(node)
    if mask is None and not is_built_as_mask(node.right, context):
        return None
    if mask is None and not (
        is_boolean_tensor(node.left, node, context) and is_boolean_tensor(node.right, node, context)
    ):
        return None
    value = context.value(node.right)
    if mask is not None and not is_boolean_tensor(mask, node, context):
        readers = final_readers(node, context, MAX_READERS) if value.dtype is None else None
        if not readers or not all(_is_strictly_a_mask(each, context) for each in readers):
            return None
        # Whatever the dtype, this raises today: in the subtraction if boolean, in the call if not.
        fix = fix_by_evidence([replace(node, "~$m.bool()", m=mask)], proven=True, restores=Drift.BYTE_MASKS)
        return Finding("`1 - mask` raises on a boolean mask, and any other mask raises here", Severity.CRASH, fix)
    is_proven = is_sure(value) and value.is_proven
    fix = fix_by_evidence(_without_subtraction(node, context), proven=is_proven, restores=Drift.BYTE_MASKS)
    return Finding(_MESSAGE, Severity.CRASH, fix)


def _without_subtraction(node: ast.BinOp, context: Context) -> list[Change]:
    mask, readers = inverted(node), final_readers(node, context) or []
    if mask is not None:
        users = users_of(node, context)
        if users.counting and not users.masking:
            changes = [replace(mask, "$m.long()", m=mask)]
        else:
            negation = "$m.logical_not()" if _may_be_reduced_bytes(mask, context) else "~$m"
            changes = [
                replace(node, negation, m=mask),
                *(replace(each, "$x.long()", x=each) for each in users.counting),
            ]
    elif readers and all(mask_taker(reader, context) for reader in readers):
        changes = [replace(node, "$a ^ $b", a=node.left, b=node.right)]
    else:
        changes = [replace(node, "$a.byte() - $b.byte()", a=node.left, b=node.right)]
    return changes


def _may_be_reduced_bytes(mask: ast.expr, context: Context) -> bool:
    """`any` and `all` give bytes for bytes, and `~` would make those 254 and 255."""
    made = context.definition(mask) or mask
    return isinstance(made, ast.Call) and last_name(made.func) in ("any", "all") and not is_sure(context.value(mask))


def is_boolean_tensor(node: ast.expr, whole: ast.expr, context: Context) -> bool:
    """NumPy's booleans and Python's still count as numbers, so the kind must be known."""
    value = context.value(node)
    if value.dtype != "bool" or value.kinds is not Kind.UNKNOWN:
        return value.dtype == "bool" and value.is_tensor
    return any(context.value(each).is_tensor or _is_strictly_a_mask(each, context) for each in carriers(whole, context))


def _is_strictly_a_mask(node: ast.expr, context: Context) -> bool:
    taker = mask_taker(node, context)
    return isinstance(taker, ast.Call) and last_name(taker.func) in STRICT_TAKERS
