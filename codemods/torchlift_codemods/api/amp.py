import ast

from torchlift.api import Context, Finding, Fix, code, parent, replace, rule
from torchlift_codemods.api._calls import is_set
from torchlift_codemods.api._fallbacks import unless_chosen_by_version

_PARAMETERS = {
    "autocast": ("enabled", "dtype", "cache_enabled"),
    "GradScaler": ("init_scale", "growth_factor", "backoff_factor", "growth_interval", "enabled"),
    "custom_fwd": ("fwd", "cast_inputs"),
    "custom_bwd": ("bwd",),
}
#: The dtype that each device's old `autocast` chose, and the signs that a project also casts to the other.
_DTYPES = {"cuda": ("torch.float16", r"bfloat16|bf16"), "cpu": ("torch.bfloat16", r"\bfloat16|fp16")}


@rule(ast.Attribute, ast.Name, named=_PARAMETERS)
@unless_chosen_by_version
def api_amp(node: ast.Attribute | ast.Name, context: Context) -> Finding | None:
    """`torch.cuda.amp` is deprecated. Its successor takes its arguments in another order, so they get keywords.

    The new `autocast` inherits its dtype from an outer one, so a project that has two kinds of half gets it stated.

    Before:
        def product(x: torch.Tensor):
            with torch.cuda.amp.autocast(False):
                return x * x
    After (safe):
        def product(x: torch.Tensor):
            with torch.amp.autocast("cuda", enabled=False):
                return x * x
    """
    parts, above = (context.resolve(node) or "").split("."), parent(node)
    if parts[:3] not in (["torch", "cuda", "amp"], ["torch", "cpu", "amp"]) or parts[-1] not in _PARAMETERS:
        return None
    name, message = parts[-1], f"`torch.{parts[1]}.amp.{parts[-1]}` is deprecated; use `torch.amp`"
    device = f'device_type="{parts[1]}"' if name.startswith("custom") else f'"{parts[1]}"'
    if node in getattr(above, "decorator_list", ()) and name.startswith("custom"):
        return Finding(message, fix=Fix([replace(node, f"torch.amp.{name}({device})")]))
    if not isinstance(above, ast.Call) or above.func is not node:
        return None
    given = context.bind(above, *_PARAMETERS[name])
    if given is None:
        return Finding(message, at=above)
    named = [code(f"{key}=$value", value=value) for key, value in given.items()]
    if name == "autocast" and "dtype" not in given and is_set(given.get("enabled"), True) is not False:
        dtype, other = _DTYPES[parts[1]]
        if context.project_has(other):
            named.append(code(f"dtype={dtype}"))
    arguments = f"$named, {device}" if name.startswith("custom") else f"{device}, $named"
    return Finding(message, fix=Fix([replace(above, f"torch.amp.{name}({arguments})", named=named)]), at=above)
