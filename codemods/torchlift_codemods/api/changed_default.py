import ast

from torchlift.api import (
    Change,
    Context,
    Cost,
    Finding,
    Fix,
    FixClass,
    Kind,
    Reference,
    Severity,
    ancestors,
    block_of,
    keyword,
    last_name,
    literal,
    method_call,
    parent,
    replace,
    rule,
    statement_of,
)
from torchlift_codemods._shared import all_arguments, fix_by_evidence, is_sure

_RESIZERS = ("torch.nn.functional.interpolate", "torch.nn.functional.upsample", "torch.nn.Upsample")
_SAMPLERS = {"torch.nn.functional.grid_sample": 4, "torch.nn.functional.affine_grid": 2}
_DROPOUTS = ("dropout", "dropout2d", "dropout3d", "alpha_dropout")
_NAMES = frozenset({*_DROPOUTS, *(name.rpartition(".")[2] for name in (*_RESIZERS, *_SAMPLERS))})


@rule(ast.Call, ast.BinOp, ast.AugAssign, named=_NAMES, cost=Cost.HIGH)
def api_changed_default(node: ast.Call | ast.BinOp | ast.AugAssign, context: Context) -> Finding | None:
    """Some calls still run, and silently compute something else than when they were written.

    The source does not say which meaning was meant. `--from-torch VERSION` does, and makes the old one a repair:

    - before 0.4, bilinear upsampling aligned corners;
    - before 1.0, `F.dropout` did nothing unless given `training=True`;
    - before 1.3, `grid_sample` and `affine_grid` aligned corners;
    - before 1.6, `/` on integer tensors truncated, and a fractional `scale_factor` was recomputed.

    Where today's meaning can only raise, the old one is safe.

    Before:
        def beams(scores: torch.Tensor, width: int):
            best = scores.flatten().argmax()
            return scores[best / width]
    After (safe):
        def beams(scores: torch.Tensor, width: int):
            best = scores.flatten().argmax()
            return scores[torch.div(best, width, rounding_mode="trunc")]

    Reports:
        def warp(image: torch.Tensor, grid: torch.Tensor):
            return nn.functional.grid_sample(image, grid)
    """
    if not isinstance(node, ast.Call):
        return _division(node, context) if isinstance(node.op, ast.Div) else None
    name = context.resolve(node.func) or ""
    if any(each.arg is None for each in node.keywords) or any(isinstance(each, ast.Starred) for each in node.args):
        return None
    if name in _SAMPLERS and len(node.args) <= _SAMPLERS[name] and not keyword(node, "align_corners"):
        if context.from_torch is not None and context.from_torch >= (1, 3):
            return Finding("this warns without `align_corners`", fix=Fix([_adding(node, "align_corners=False")]))
        return _restored(_adding(node, "align_corners=True"), (1, 3), "this aligned corners", context, always=True)
    if name in _RESIZERS:
        return _resizing(node, name, context)
    if name.startswith("torch.nn.functional.") and name.endswith(_DROPOUTS[:3]) and len(node.args) < 3:
        if not keyword(node, "training") and not name.endswith("alpha_dropout"):
            return _restored(_adding(node, "training=False"), (1, 0), "this dropped nothing", context)
    return None


def _resizing(call: ast.Call, name: str, context: Context) -> Finding | None:
    parameters = ["size", "scale_factor", "mode", "align_corners"]
    if name != "torch.nn.Upsample":
        parameters.insert(0, "input")
    given = context.bind(call, *parameters) or {}
    scale = literal(given.get("scale_factor"))
    if literal(given.get("mode")) in ("linear", "bilinear", "trilinear") and "align_corners" not in given:
        if found := _restored(_adding(call, "align_corners=True"), (0, 4), "this aligned corners", context):
            return found
    if isinstance(scale, float) and not scale.is_integer() and not name.endswith(".upsample"):
        return _restored(_adding(call, "recompute_scale_factor=True"), (1, 6), "the scale was recomputed", context)
    return None


def _adding(call: ast.Call, argument: str) -> Change:
    return replace(call, f"$function($given, {argument})", function=call.func, given=all_arguments(call))


def _restored(
    change: Change, since: tuple[int, int], meaning: str, context: Context, always: bool = False
) -> Finding | None:
    """`always` reports the call even where nothing suggests that the project is old."""
    message = f"before PyTorch {since[0]}.{since[1]} {meaning}"
    if context.from_torch is not None:
        fix = Fix([change], FixClass.REPAIR, "restores the old meaning", reference=Reference.OLD_PYTORCH)
        return Finding(message, Severity.WRONG_RESULT, fix) if context.from_torch < since else None
    required = context.required_torch
    if required is not None and required < since:
        version = ".".join(map(str, required))
        return Finding(
            f"{message}; the project asks for {version}, so try `--from-torch {version}`", Severity.WRONG_RESULT
        )
    return Finding(f"{message}; `--from-torch VERSION` says which meaning to keep") if always else None


def _division(node: ast.BinOp | ast.AugAssign, context: Context) -> Finding | None:
    left, right = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
    is_old = (context.from_torch or context.required_torch or (9,)) < (1, 6)
    readers = context.readers(node) or [] if isinstance(node, ast.BinOp) else []
    indices = [each for each in readers if _is_index(each, context)]
    raises = isinstance(node, ast.AugAssign) or bool(indices)
    if isinstance(literal(right), float) or not (raises or is_old):
        return None
    dividend = context.value(left)
    if not dividend.is_tensor or not dividend.is_integral:
        return None
    divisor = context.value(right)
    if not divisor.is_integral and not (raises and divisor.dtype is None and not divisor.may_be(Kind.ARRAY)):
        return None
    if isinstance(node, ast.AugAssign):
        change = replace(node, '$a.div_($b, rounding_mode="trunc")', a=left, b=right)
    else:
        change = replace(node, 'torch.div($a, $b, rounding_mode="trunc")', a=left, b=right)
    if not raises:
        return _restored(change, (1, 6), "`/` on integer tensors truncated", context)
    if indices != readers and not any(_always_follows(each, node) for each in indices):
        note = "where the quotient is not used as an index, it was a fraction and is now whole"
        repair = Fix([change], FixClass.REPAIR, note, reference=Reference.OLD_PYTORCH)
        return Finding("`/` on integer tensors gives floats now, which raise as an index", Severity.CRASH, repair)
    is_proven = is_sure(dividend) or isinstance(node, ast.BinOp)
    return Finding(
        "`/` on integer tensors gives floats now, so this raises",
        Severity.CRASH,
        fix_by_evidence([change], proven=is_proven),
    )


def _always_follows(reader: ast.expr, quotient: ast.AST) -> bool:
    """Whether no branch stands between the two. A loop is taken to run."""
    block = block_of(statement_of(quotient))
    for above in ancestors(reader):
        if isinstance(above, ast.If | ast.IfExp | ast.BoolOp | ast.Try):
            return False
        if above in block:
            return True
    return False


def _is_index(reader: ast.expr, context: Context) -> bool:
    while (called := method_call(reader)) and called[0] in ("view", "unsqueeze", "squeeze", "expand_as"):
        reader = called[1]
    above = parent(reader)
    holder = parent(above) if isinstance(above, ast.Tuple) else above
    if isinstance(holder, ast.Subscript):
        return holder.value is not reader and not context.value(holder.value).may_be(Kind.MAPPING)
    is_gathering = isinstance(above, ast.Call) and last_name(above.func) in ("gather", "index_select")
    return is_gathering and isinstance(above, ast.Call) and above.args[-1:] == [reader]
