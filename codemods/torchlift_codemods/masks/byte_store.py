import ast

from torchlift.api import Context, Cost, Finding, Severity, replace, rule
from torchlift_codemods._origins import stopped_with
from torchlift_codemods._selection import makes_copy
from torchlift_codemods._shared import fix_by_evidence, is_sure

_REFUSAL = "got Byte for the destination and Bool for the source"


@rule(ast.Assign, if_text=r"\.byte\(|ByteTensor|uint8", cost=Cost.HIGH)
def masks_byte_store(statement: ast.Assign, context: Context) -> Finding | None:
    """A comparison cannot be stored at chosen places of a uint8 tensor, since it gives booleans now.

    Before:
        def alive(x: torch.Tensor):
            flags = torch.ones(len(x)).byte()
            flags[[0]] = x.flatten()[:1] != 0
            return flags
    After (safe):
        def alive(x: torch.Tensor):
            flags = torch.ones(len(x)).byte()
            flags[[0]] = (x.flatten()[:1] != 0).byte()
            return flags
    """
    target, *others = statement.targets
    if others or not isinstance(target, ast.Subscript) or isinstance(statement.value, ast.Constant):
        return None
    flags, has_raised = context.value(target.value), stopped_with(target, _REFUSAL, context)
    if flags.dtype != "uint8" and not has_raised:
        return None
    stored = context.value(statement.value)
    was_seen = has_raised and stored.dtype != "uint8"
    is_inferred = flags.dtype == "uint8" and stored.is_tensor and stored.dtype == "bool" and makes_copy(target, context)
    if not was_seen and not is_inferred:
        return None
    change = replace(statement.value, "$x.byte()", x=statement.value)
    fix = fix_by_evidence([change], proven=was_seen or is_sure(flags))
    return Finding("booleans cannot be stored into a uint8 tensor by index", Severity.CRASH, fix)
