import ast

from torchlift.api import Context, Finding, Fix, Kind, code, last_name, replace, rule
from torchlift_codemods.api._calls import is_tensor_method, reordering
from torchlift_codemods.api._fallbacks import unless_chosen_by_version

#: The number of tensors after the first, and the keywords of the scalars that used to precede them.
_SIGNATURES = {
    **dict.fromkeys(["add", "sub"], (1, ["alpha"])),
    **dict.fromkeys(["addcmul", "addcdiv"], (2, ["value"])),
    **dict.fromkeys(["addmm", "addmv", "addr", "addbmm", "baddbmm"], (2, ["beta", "alpha"])),
}


@rule(ast.Call, named=[*_SIGNATURES, *(f"{name}_" for name in _SIGNATURES)])
@unless_chosen_by_version
def api_positional_scalar(call: ast.Call, context: Context) -> Finding | None:
    """A scalar before the tensors of `add`, `addcmul` or `addmm` is deprecated. A lone one in `addmm` is `beta`.

    Before:
        def update(mean: torch.Tensor, x: torch.Tensor, rate: float):
            mean.add_(rate, x).addcmul_(1 - rate, x, x)
            return mean.addmm(rate, x, x)
    After (safe):
        def update(mean: torch.Tensor, x: torch.Tensor, rate: float):
            mean.add_(x, alpha=rate).addcmul_(x, x, value=1 - rate)
            return mean.addmm(x, x, beta=rate)
    """
    name = (last_name(call.func) or "").rstrip("_")
    if name not in _SIGNATURES or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    count, keywords = _SIGNATURES[name]
    is_function = context.resolve(call.func) == f"torch.{name}"
    leading, tensors = call.args[:-count], call.args[-count:]
    if is_function and leading:
        # `addmm(beta, input, alpha, a, b)`, but `add(input, alpha, other)`.
        first = int(len(keywords) > 1 and len(leading) > 1)
        leading, tensors = [each for each in leading if each is not leading[first]], [leading[first], *tensors]
    if not 0 < len(leading) <= len(keywords) or any(each.arg != "out" for each in call.keywords):
        return None
    is_method = (
        isinstance(call.func, ast.Attribute) and not context.resolve(call.func) and is_tensor_method(call.func, context)
    )
    if not (is_function or is_method) or context.value(tensors[-1]).only(Kind.NUMBER | Kind.STRING):
        return None
    scalars = [code(f"{keyword}=$value", value=node) for keyword, node in zip(keywords, leading, strict=False)]
    change = replace(
        call, "$f($tensors, $scalars, $out)", f=call.func, tensors=tensors, scalars=scalars, out=call.keywords
    )
    fix = Fix([change]) if all(map(context.is_pure, leading)) else reordering([change], call.args, context)
    return Finding(f"a scalar before the tensors of `{name}` is deprecated", fix=fix)
