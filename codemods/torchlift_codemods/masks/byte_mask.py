import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Drift,
    Finding,
    Fix,
    FixClass,
    Kind,
    Reference,
    Severity,
    Sighting,
    keyword,
    last_name,
    literal,
    parent,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods._drift import Restoration
from torchlift_codemods._shared import MAX_READERS, fix_by_evidence, is_sure, receiver
from torchlift_codemods.graph._sharing import may_be_written
from torchlift_codemods.masks._uses import (
    STRICT_TAKERS,
    final_readers,
    inverted,
    kept_mask,
    mask_argument,
    mask_taker,
)

_ZERO_OR_ONE = vocabulary.words("ones zeros eye ones_like zeros_like new_ones new_zeros bernoulli bernoulli_")
_AS_IN_THE_RUN = "the mask is taken to hold zeros and ones"
_MAKES_BYTES = r"\.byte\(|ByteTensor|uint8"
_KEEP_VALUES = ("torch.triu", "torch.tril", "torch.tensor", "torch.from_numpy", "numpy.triu", "numpy.tril")


@rule(ast.Call, ast.Subscript, if_text=_MAKES_BYTES, cost=Cost.HIGH, after_run=[ast.Call, ast.Subscript])
def masks_byte(node: ast.Call | ast.Subscript, context: Context) -> Finding | None:
    """A uint8 mask makes `masked_fill` and `x[mask] = v` raise, and other indexing warn.

    A mask that serves for nothing else is made boolean where it is built.

    Before:
        def causal(scores: torch.Tensor):
            steps = scores.size(-1)
            visible = torch.ones(steps, steps).tril().byte()
            return scores.masked_fill(1 - visible, -1e4)
    After (safe):
        def causal(scores: torch.Tensor):
            steps = scores.size(-1)
            visible = torch.ones(steps, steps).tril().bool()
            return scores.masked_fill(~visible, -1e4)

    `.byte()` truncates and wraps at 256 where `.bool()` would not, so on other values it stays.

    Before:
        def drop(x: torch.Tensor):
            return x.masked_fill((x.sigmoid() + 0.5).byte(), 0)
    After (safe):
        def drop(x: torch.Tensor):
            return x.masked_fill((x.sigmoid() + 0.5).byte().bool(), 0)

    An int64 tensor of zeros and ones is a list of rows, not a mask.

    Leaves alone:
        def rows(x: torch.Tensor):
            return x[(x[:, 0] > 0).long()]
    """
    if isinstance(node, ast.Call):
        masks = [mask for mask in [mask_argument(node, context)] if mask is not None]
    else:
        masks = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    sighting = context.seen(node, Drift.BYTE_MASKS)
    if sighting is None and not (masks and context.project_has(_MAKES_BYTES)):
        return None
    mask = next((each for each in masks if _is_byte(each, context) and mask_taker(each, context) is node), None)
    if mask is None:
        return _as_seen(node, masks, sighting, context) if sighting else None
    raises = _raises(node) or bool(sighting and sighting.raises)
    changes = _made_boolean(mask, context)
    if _negation(mask, context) and not raises:
        fix = Fix(changes, FixClass.REPAIR, "picks where the mask is 0, not everywhere", reference=Reference.BYTE_MASKS)
        return Finding(
            "`~` on a uint8 mask gives 254 and 255, so this picks everything", Severity.WRONG_RESULT, fix, at=mask
        )
    message = "a uint8 mask raises here" if raises else "a uint8 mask is deprecated here"
    is_proven = is_sure(context.value(mask)) or isinstance(node, ast.Call)
    if sighting and raises:
        return Restoration(Drift.BYTE_MASKS, changes, _AS_IN_THE_RUN, is_proven, mask).crash(message)
    fix = fix_by_evidence(changes, proven=is_proven, restores=Drift.BYTE_MASKS if raises else None)
    return Finding(message, Severity.CRASH if raises else Severity.STYLE, fix, at=mask)


def _as_seen(node: ast.expr, masks: list[ast.expr], sighting: Sighting, context: Context) -> Finding | None:
    """For a mask that only the run shows to be bytes."""
    if isinstance(node, ast.Call) and not masks:  # a layer that takes masks by name
        masks = [each.value for each in node.keywords if "mask" in (each.arg or "")]
        masks = [each for each in masks if not context.value(each).is_floating]
    masks = [each for each in masks if context.value(each).may_be(Kind.TENSOR | Kind.BATCH | Kind.UNKNOWN)]
    # `~` on bytes was a logical not, so the conversion goes beneath it.
    operands = [negation.operand if (negation := _negation(each, context)) else each for each in masks]
    left = [each for each in operands if not receiver(each, "bool") and context.value(each).dtype != "bool"]
    if masks and not left:
        return None
    # An index that is not the mask, or not always one, would become a mask.
    is_ambiguous = isinstance(node, ast.Subscript) and (len(masks) > 1 or sighting.is_mixed)
    changes = [] if is_ambiguous else [replace(each, "$m.bool()", m=each) for each in left]
    repair = Restoration(Drift.BYTE_MASKS, changes, _AS_IN_THE_RUN)
    return repair.finding("a uint8 mask is no longer taken here", context, raises=sighting.raises)


def _is_byte(node: ast.expr, context: Context) -> bool:
    if isinstance(node, ast.Slice | ast.Constant):
        return False
    value = context.value(node)
    return value.dtype == "uint8" and not value.may_be(Kind.ARRAY | Kind.NUMBER)


def _raises(taker: ast.expr) -> bool:
    return last_name(getattr(taker, "func", taker)) in STRICT_TAKERS or (
        isinstance(parent(taker), ast.Assign) and isinstance(getattr(taker, "ctx", None), ast.Store)
    )


def _negation(node: ast.expr | None, context: Context) -> ast.UnaryOp | None:
    while node is not None and not isinstance(node, ast.UnaryOp):
        node = kept_mask(node) or context.definition(node)
    return node if node is not None and isinstance(node.op, ast.Invert) else None


def _made_boolean(mask: ast.expr, context: Context) -> list[Change]:
    return _at_source(mask, context) or [replace(mask, "$m.bool()", m=mask)]


def _at_source(node: ast.expr, context: Context) -> list[Change] | None:
    """The changes that make this expression boolean from the start."""
    if inner := inverted(node):
        if not _is_byte(inner, context):
            return None
        if not _is_zero_or_one(inner, context):  # 1 - 2 is 255, which picks
            return [replace(node, "$m != 1", m=inner)]
        return [*_made_boolean(inner, context), replace(node, "~$m", m=inner)]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
        return _made_boolean(node.operand, context)
    if inner := kept_mask(node):
        return _at_source(inner, context)
    if isinstance(node, ast.Name):
        return _through_name(node, context)
    if not isinstance(node, ast.Call):
        return None
    if (tensor := receiver(node, "byte")) is not None:
        if context.value(tensor).dtype == "bool" and is_sure(context.value(tensor)):
            # `.byte()` made a copy.
            return [replace(node, "$x.clone()" if may_be_written(tensor, context) else "$x", x=tensor)]
        return [replace(node.func, "$x.bool", x=tensor)] if _is_zero_or_one(tensor, context) else None
    if context.resolve(node.func) in ("torch.triu", "torch.tril") and node.args:
        return _at_source(node.args[0], context)
    dtype = keyword(node, "dtype")
    is_constant = last_name(node.func) in _ZERO_OR_ONE or (
        last_name(node.func) == "tensor" and node.args and _is_zero_or_one(node.args[0], context)
    )
    return [replace(dtype, "torch.bool")] if dtype is not None and is_constant else None


def _through_name(name: ast.Name, context: Context) -> list[Change] | None:
    made = context.definition(name)
    readers = final_readers(made, context, MAX_READERS) if made is not None and context.is_local(name) else None
    if made is None or readers is None:
        return None
    changes = []
    for reader in readers:
        above = parent(reader)
        if isinstance(above, ast.BinOp) and inverted(above) is reader and mask_taker(above, context):
            changes.append(replace(above, "~$m", m=reader))
        elif not mask_taker(reader, context) and not (_is_set_to_constant(reader) and context.is_fresh(made)):
            return None
    source = _at_source(made, context)
    return source and [*source, *changes]


def _is_set_to_constant(node: ast.expr) -> bool:
    above = parent(node)
    return isinstance(node, ast.Subscript) and isinstance(above, ast.Assign) and literal(above.value) in (0, 1)


def _is_zero_or_one(node: ast.expr, context: Context, depth: int = 8) -> bool:
    """Whether it is built from zeros and ones, on which `.byte()` and `.bool()` agree."""
    if context.value(node).dtype == "bool" or literal(node) in (0, 1):
        return True
    if isinstance(node, ast.List | ast.Tuple):
        return all(_is_zero_or_one(each, context, depth) for each in node.elts)
    inner = kept_mask(node) or inverted(node) or receiver(node, *vocabulary.CASTS) or context.definition(node)
    if isinstance(node, ast.Call) and context.resolve(node.func) in _KEEP_VALUES and node.args:
        inner = node.args[0]
    if inner is not None:
        return depth > 0 and _is_zero_or_one(inner, context, depth - 1)
    return isinstance(node, ast.Call) and last_name(node.func) in _ZERO_OR_ONE
