import ast

from torchlift.api import Context, Cost, Finding, keyword, literal, rule

_SUCCESSORS = {
    "torch.norm": "`torch.linalg.vector_norm` or `matrix_norm`",
    "torch.nn.UpsamplingNearest2d": "`nn.Upsample`",
    "torch.nn.UpsamplingBilinear2d": '`nn.Upsample` with `mode="bilinear", align_corners=True`',
}
_VISION_PACKAGES = ("torchvision.datasets", "torchvision.models", "torchvision.transforms")


@rule(ast.Call, ast.BinOp, ast.alias, by_default=False, cost=Cost.HIGH)
def api_advice(node: ast.Call | ast.BinOp | ast.alias, context: Context) -> Finding | None:
    """Code that is right as it stands, and could be better. Off unless selected by name.

    It reports `torch.norm` and the `Upsampling` layers, `log(1 + x)` and `exp(x) - 1`, which lose precision near
    zero, a data loader without workers, and `import torchvision.models as models`.

    Reports:
        def softplus(x: torch.Tensor):
            return torch.log(1 + x.exp())
    """
    if isinstance(node, ast.alias):
        package, _, name = node.name.rpartition(".")
        is_roundabout = node.name in _VISION_PACKAGES and node.asname == name
        return Finding(f"this is `from {package} import {name}`") if is_roundabout else None
    if isinstance(node, ast.BinOp):
        is_exponential = isinstance(node.left, ast.Call) and context.resolve(node.left.func) == "torch.exp"
        is_less_one = isinstance(node.op, ast.Sub) and literal(node.right) == 1
        return Finding("`torch.expm1(x)` is more exact near zero") if is_exponential and is_less_one else None
    name = context.resolve(node.func) or ""
    if name in _SUCCESSORS:
        return Finding(f"`{name}` is no longer maintained; use {_SUCCESSORS[name]}")
    if name == "torch.utils.data.DataLoader" and len(node.args) < 6 and all(each.arg for each in node.keywords):
        workers = keyword(node, "num_workers")
        return (
            Finding("without `num_workers`, loading blocks training") if not workers or literal(workers) == 0 else None
        )
    match node.args:
        case [ast.BinOp(left, ast.Add(), right)] if name == "torch.log" and 1 in (literal(left), literal(right)):
            return Finding("`torch.log1p(x)` is more exact near zero")
    return None
