import ast

from torchlift.api import Context, Cost, Finding, Severity, replace, rule
from torchlift_codemods.graph._dtypes import dtype_of, have_one_dtype
from torchlift_codemods.graph._gradients import carries_gradient
from torchlift_codemods.graph._selected import Selected, has_selection, is_harmless_factor, selection
from torchlift_codemods.graph._shapes import stride_root
from torchlift_codemods.graph._syntax import graph_fix

_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


@rule(ast.Assign, ast.AugAssign, cost=Cost.HIGH)
def graph_mask_assignment(statement: ast.Assign | ast.AugAssign, context: Context) -> Finding | None:
    """`x[mask] = y[mask]` and `x[mask] *= c` select by a mask, which splits the graph. `x[mask] = 0` does not.

    The write stays in place wherever another name may refer to the tensor, or a new one could have another dtype or
    other strides.

    Before:
        def leaky(x: torch.Tensor):
            y, low = x * 2, x < 0
            y[low] *= 0.1
            return y
    After (unsafe):
        def leaky(x: torch.Tensor):
            y, low = x * 2, x < 0
            y = torch.where(low, y * 0.1, y)
            return y

    Leaves alone:
        def floored(x: torch.Tensor):
            x[x < 0] = 0
            return x.exp()
    """
    is_update = isinstance(statement, ast.AugAssign)
    target = statement.target if isinstance(statement, ast.AugAssign) else statement.targets[0]
    if type(target) is not ast.Subscript or len(getattr(statement, "targets", "x")) > 1:
        return None
    value, tensor = statement.value, target.value
    if not has_selection(target, context) or not (is_update or has_selection(value, context)):
        return None
    if not context.may_be_compiled(statement) or selection(target, context) is None:
        return None
    message = "a selection by a mask has a shape that depends on the data, which splits the graph"
    selected, sign = Selected(context), _SIGNS.get(type(getattr(statement, "op", None)))
    is_plain = isinstance(tensor, ast.Name | ast.Attribute) and (sign or not is_update)
    mask = selected.mask(is_counted=False) if is_plain and selected.read(target, value) else None
    if mask is None or (sign == "/" and carries_gradient(value, context)):
        return Finding(f"{message}; use `torch.where` instead", Severity.GRAPH_BREAK)
    del selected.tensors[target]
    has_gradient = carries_gradient(value, context)
    source = value
    inner = [replace(selection, "$x", x=whole) for selection, whole in selected.tensors.items()]
    if value in selected.tensors and sign in (None, "+", "-"):
        inner, source = [], selected.tensors[value]
    elif sign in ("*", "/") or (has_gradient and not selected.is_linear):
        inner = selected.unselected(mask[0], is_divisor=sign == "/")
    # What is masked out is sent a gradient of zero, which a divisor of 0 or an infinite factor would make NaN.
    may_spoil = carries_gradient(tensor, context) and value not in selected.tensors and not is_harmless_factor(value)
    old = "torch.where($m, $x, 0)" if sign in ("*", "/") and (has_gradient or may_spoil) else "$x"
    # An assignment converts a selection of one element, where `torch.where` would promote the whole tensor.
    assigned = "$y" if have_one_dtype(dtype_of(value, context), dtype_of(tensor, context)) else "$y.to($x.dtype)"
    new = f"torch.where($m, {f'{old} {sign} $y' if sign else assigned}, $x)"
    keeps_dtype = not sign or dtype_of(value, context).sources <= dtype_of(tensor, context).sources
    keeps_strides = stride_root(target.slice, context) == stride_root(tensor, context)
    is_rebound = keeps_dtype and keeps_strides and context.is_private(tensor)
    change = replace(statement, f"$x = {new}" if is_rebound else f"$x.copy_({new})", x=tensor, m=mask[0], y=source)
    fix = graph_fix([*mask[1], *inner, change], "takes the mask to cover its tensor")
    return Finding(message, Severity.GRAPH_BREAK, fix)
