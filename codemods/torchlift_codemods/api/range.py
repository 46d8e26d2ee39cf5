import ast

from torchlift.api import Code, Context, Finding, TensorType, code, keyword, literal, method_call, replace, rule
from torchlift_codemods._shared import fix_by_evidence
from torchlift_codemods.api._fallbacks import unless_chosen_by_version
from torchlift_codemods.legacy._placement import dtype_code


@rule(ast.Call, named=["range"])
@unless_chosen_by_version
def api_range(call: ast.Call, context: Context) -> Finding | None:
    """`torch.range` is deprecated. It includes its end and gives floats, where `torch.arange` does neither.

    Before:
        def positions(n: int):
            return torch.range(0, n - 1), torch.range(1, n).long()
    After (safe):
        def positions(n: int):
            return torch.arange(0, n, dtype=torch.float32), torch.arange(1, n + 1, dtype=torch.long)

    With another step, no simple end gives the same elements.

    Reports:
        def grid(step: float):
            return torch.range(0, 1, step)
    """
    if context.resolve(call.func) != "torch.range":
        return None
    message = "`torch.range` is deprecated; `torch.arange` leaves the end out, and gives integers for integers"
    given = context.bind(call, "start", "end", "step", "dtype", "device", "requires_grad") or {}
    bounds = [context.value(given[name]) for name in ("start", "end") if name in given]
    if (
        len(bounds) != 2
        or ("step" in given and literal(given["step"]) != 1)
        or any(each.is_floating for each in bounds)
    ):
        return Finding(message)
    outer, dtype = call, keyword(call, "dtype") or dtype_code(TensorType(None, False), context)
    if (cast := method_call(call)) and cast[0] == "long" and "dtype" not in given:
        outer, dtype = cast[1], code("torch.long")
    rest = [each for each in call.keywords if each.arg in ("device", "requires_grad")]
    template = "torch.arange($start, $end, $dtype, $rest)"
    change = replace(
        outer,
        template,
        start=given["start"],
        end=_one_more(given["end"]),
        dtype=code("dtype=$dtype", dtype=dtype),
        rest=rest,
    )
    is_proven = all(each.is_int and each.is_proven for each in bounds)
    return Finding(
        message,
        fix=fix_by_evidence([change], proven=is_proven, note="" if is_proven else "takes the bounds to be whole"),
    )


def _one_more(end: ast.expr) -> ast.expr | Code:
    if isinstance(literal(end), int):
        return code(str(literal(end) + 1))
    is_one_less = isinstance(end, ast.BinOp) and isinstance(end.op, ast.Sub) and literal(end.right) == 1
    return end.left if is_one_less and isinstance(end, ast.BinOp) else code("$end + 1", end=end)
