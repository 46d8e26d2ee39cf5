import ast

from torchlift.api import Context, Cost, Drift, Finding, Fix, is_unpacking, keyword, last_name, literal, rule
from torchlift_codemods._drift import Restoration
from torchlift_codemods._shared import with_argument
from torchlift_codemods.api._division import division

_RESIZERS = ("torch.nn.functional.interpolate", "torch.nn.functional.upsample", "torch.nn.Upsample")
_SAMPLERS = {"torch.nn.functional.grid_sample": 4, "torch.nn.functional.affine_grid": 2}
_DROPOUTS = ("dropout", "dropout2d", "dropout3d", "alpha_dropout")
_NAMES = frozenset({"div", "div_", *_DROPOUTS, *(name.rpartition(".")[2] for name in (*_RESIZERS, *_SAMPLERS))})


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

    An index that is split into a row and a column, or whose quotient is kept to index with later, is repaired.

    Before:
        def cell(scores: torch.Tensor):
            best = scores.argmax()
            return best / scores.size(-1), best % scores.size(-1)
    After (repair):
        def cell(scores: torch.Tensor):
            best = scores.argmax()
            return best // scores.size(-1), best % scores.size(-1)

    Reports:
        def warp(image: torch.Tensor, grid: torch.Tensor):
            return nn.functional.grid_sample(image, grid)
    """
    if not isinstance(node, ast.Call) or last_name(node.func) in ("div", "div_"):
        return division(node, context)
    name = context.resolve(node.func) or ""
    if is_unpacking(node):
        return None
    if name in _SAMPLERS and len(node.args) <= _SAMPLERS[name] and not keyword(node, "align_corners"):
        if context.from_torch is not None and context.from_torch >= (1, 3):
            return Finding("this warns without `align_corners`", fix=Fix([with_argument(node, "align_corners=False")]))
        return _restored(node, "align_corners=True", Drift.SAMPLING_CORNERS, "this aligned corners", context)
    if name in _RESIZERS:
        return _resizing(node, name, context)
    if name.startswith("torch.nn.functional.") and name.endswith(_DROPOUTS[:3]) and len(node.args) < 3:
        if not keyword(node, "training") and not name.endswith("alpha_dropout"):
            return _restored(node, "training=False", Drift.IDLE_DROPOUT, "this dropped nothing", context)
    return None


def _resizing(call: ast.Call, name: str, context: Context) -> Finding | None:
    parameters = ["size", "scale_factor", "mode", "align_corners"]
    if name != "torch.nn.Upsample":
        parameters.insert(0, "input")
    given = context.bind(call, *parameters) or {}
    scale = literal(given.get("scale_factor"))
    if literal(given.get("mode")) in ("linear", "bilinear", "trilinear") and "align_corners" not in given:
        if found := _restored(call, "align_corners=True", Drift.UPSAMPLING_CORNERS, "this aligned corners", context):
            return found
    if isinstance(scale, float) and not scale.is_integer() and not name.endswith(".upsample"):
        return _restored(
            call, "recompute_scale_factor=True", Drift.RECOMPUTED_SCALE, "the scale was recomputed", context
        )
    return None


def _restored(call: ast.Call, argument: str, drift: Drift, meaning: str, context: Context) -> Finding | None:
    message = f"before PyTorch {drift.since[0]}.{drift.since[1]} {meaning}"
    if context.from_torch or context.required_torch or context.seen(call, drift):
        repair = Restoration(drift, [with_argument(call, argument)], "restores the old meaning")
        if found := repair.silent(message, context):
            return found
    # Sampling is reported even where nothing suggests that the project is old, since it warns.
    is_reported = drift is Drift.SAMPLING_CORNERS and context.from_torch is None
    return Finding(f"{message}; `--from-torch VERSION` says which meaning to keep") if is_reported else None
