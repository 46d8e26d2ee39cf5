import ast

from torchlift.api import (
    Change,
    Context,
    Drift,
    Finding,
    Fix,
    FixClass,
    Severity,
    keyword,
    last_name,
    position,
    replace,
    rule,
    statement_of,
)
from torchlift_codemods._drift import Restoration
from torchlift_codemods._layers import layers_of
from torchlift_codemods._origins import stopped_with
from torchlift_codemods._shared import all_arguments, is_in_forward

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_NOTE = "other names for the tensor no longer see the write"


@rule(ast.AugAssign, after_run=[ast.Call])
def legacy_overwritten(write: ast.AugAssign | ast.Call, context: Context) -> Finding | None:
    """A write in place that autograd used to allow: to the result of a ReLU, or to a piece from `chunk` or `split`.

    Only `migrate --run` sees the second kind, and a ReLU that is further off.

    Before:
        class Residual(nn.Module):
            def forward(self, x: torch.Tensor):
                out = torch.relu(x * 2)
                out += x
                return out
    After (repair):
        class Residual(nn.Module):
            def forward(self, x: torch.Tensor):
                out = torch.relu(x * 2)
                out = out + x
                return out
    """
    if context.seen(write, Drift.RELU_INPUT) or (isinstance(write, ast.AugAssign) and _follows_relu(write, context)):
        message = "the backward pass raises, since a ReLU now needs the result that this overwrites"
        return Restoration(Drift.RELU_INPUT, _out_of_place(write, context), _NOTE).crash(message)
    if stopped_with(write, "is a view and is being modified inplace", context):
        changes = _out_of_place(write, context)
        fix = Fix(changes, FixClass.REPAIR, _NOTE) if changes else None
        return Finding("a piece from `chunk` or `split` can no longer be changed in place", Severity.CRASH, fix)
    return None


def _follows_relu(write: ast.AugAssign, context: Context) -> bool:
    before = context.value_before(write.target) if isinstance(write.target, ast.Name) else None
    made = context.definition(before) if before else None
    if not isinstance(made, ast.Call) or context.is_without_grad(write):
        return False
    last = (layers_of(made, context) or [made])[-1]
    name = context.resolve(last.func) if isinstance(last, ast.Call) else None
    return name in ("torch.relu", "torch.nn.functional.relu", "torch.nn.ReLU") and is_in_forward(write, context)


def _out_of_place(write: ast.AugAssign | ast.Call, context: Context) -> list[Change]:
    if isinstance(write, ast.AugAssign):
        operator = _OPERATORS.get(type(write.op))
        if not operator or not isinstance(write.target, ast.Name):
            return []
        return [replace(write, f"$x = $x {operator} $y", x=write.target, y=write.value)]
    for call in (write, *(layers_of(write, context) or [])[:1]):
        flag = keyword(call, "inplace") if isinstance(call, ast.Call) else None
        if isinstance(flag, ast.Constant) and flag.value:
            return [replace(flag, "False")]
    if not isinstance(write.func, ast.Attribute) or not isinstance(tensor := write.func.value, ast.Name):
        return []
    method = last_name(write.func) or ""
    if not method.endswith("_") or method in ("fill_", "zero_", "copy_") or context.resolve(write.func):
        return []
    statement = statement_of(write)
    if isinstance(statement, ast.Expr) and statement.value is write:
        return [replace(statement, f"$x = $x.{method[:-1]}($given)", x=tensor, given=all_arguments(write))]
    is_read_again = any(position(each) > position(write) for each in context.mentions(tensor))
    return [] if is_read_again else [replace(write.func, f"$x.{method[:-1]}", x=tensor)]
