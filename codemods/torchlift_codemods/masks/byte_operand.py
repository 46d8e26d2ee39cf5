import ast

from torchlift.api import Context, Finding, Severity, last_name, replace, rule
from torchlift_codemods._origins import stopped_with
from torchlift_codemods._shared import fix_by_evidence, is_sure, operands

_REFUSALS = ("does not support bool", "not implemented for 'Bool'")


@rule(ast.Call, named=["argmax", "argmin", "topk", "median", "abs"])
def masks_byte_operand(call: ast.Call, context: Context) -> Finding | None:
    """`argmax`, `topk` and their like took a comparison's bytes, and refuse the booleans that it gives now.

    Before:
        def first_positive(x: torch.Tensor):
            return (x > 0).argmax()
    After (safe):
        def first_positive(x: torch.Tensor):
            return (x > 0).byte().argmax()
    """
    given = operands(call, context)
    if not given or not (context.resolve(call.func) or "torch.").startswith("torch."):
        return None
    mask, has_raised = given[0], any(stopped_with(call, words, context) for words in _REFUSALS)
    if not has_raised and not isinstance(mask, ast.Compare | ast.Name):
        return None
    value = context.value(mask)
    was_seen = has_raised and value.dtype != "uint8"
    if not was_seen and not (value.is_tensor and value.dtype == "bool" and isinstance(mask, ast.Compare | ast.Name)):
        return None
    fix = fix_by_evidence([replace(mask, "$x.byte()", x=mask)], proven=was_seen or is_sure(value))
    return Finding(f"`{last_name(call.func)}` raises on booleans", Severity.CRASH, fix)
