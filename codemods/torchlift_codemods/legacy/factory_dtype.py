import ast

from torchlift.api import (
    Context,
    Drift,
    Finding,
    call_taking,
    is_unpacking,
    keyword,
    literal,
    method_call,
    parent,
    rule,
    vocabulary,
)
from torchlift_codemods._drift import Restoration, seen_here_or_at_twin
from torchlift_codemods._flow import carriers
from torchlift_codemods._shared import with_argument
from torchlift_codemods.legacy._losses import BINARY, loss_of

_DRIFTS = {"torch.full": Drift.FLOAT_FULL, "torch.arange": Drift.FLOAT_ARANGE}
_NEED_FLOATS = vocabulary.words("mean std var norm softmax log_softmax uniform_ normal_ exp_ log_ sqrt_")


@rule(ast.Call, named=["full", "arange"])
def legacy_factory_dtype(call: ast.Call, context: Context) -> Finding | None:
    """`torch.full(size, 1)` and `torch.arange(n)` gave floats. Now they give integers, which a loss or a mean refuses.

    Before:
        def fooled(x: torch.Tensor):
            label = torch.full(x.shape, 1)
            return nn.functional.binary_cross_entropy(x.sigmoid(), label)
    After (repair):
        def fooled(x: torch.Tensor):
            label = torch.full(x.shape, 1, dtype=torch.float32)
            return nn.functional.binary_cross_entropy(x.sigmoid(), label)

    Leaves alone:
        def diagonal(x: torch.Tensor):
            return x[torch.arange(len(x)), torch.full((len(x),), 0)]
    """
    name = context.resolve(call.func) or ""
    if name not in _DRIFTS or keyword(call, "dtype") or keyword(call, "out") or is_unpacking(call):
        return None
    repair = Restoration(_DRIFTS[name], [with_argument(call, "dtype=torch.float32")], "it gives floats again")
    message = f"`{name}` gives integers here, where it gave floats"
    if sighting := seen_here_or_at_twin(call, _DRIFTS[name], context):
        return repair.finding(message, context, raises=sighting.raises)
    holders = carriers(call, context)
    raises = literal(keyword(call, "requires_grad")) is True or any(_needs_floats(each, context) for each in holders)
    if not (raises or any(_is_given_a_fraction(each, context) for each in holders)):
        return None
    if not context.value(call).is_integral:
        return None
    return (
        repair.crash(f"{message}, so its use raises") if raises else repair.mistake(f"{message}, so fractions are lost")
    )


def _is_given_a_fraction(node: ast.expr, context: Context) -> bool:
    called = method_call(node)
    if called is None or called[0] != "fill_" or not called[1].args:
        return False
    value = literal(context.definition(called[1].args[0]) or called[1].args[0])
    return isinstance(value, float) and not value.is_integer()


def _needs_floats(node: ast.expr, context: Context) -> bool:
    above = parent(node)
    if isinstance(above, ast.BinOp) and isinstance(above.op, ast.MatMult):
        return any(context.value(each).is_floating for each in (above.left, above.right))
    if called := method_call(node):
        return called[0] in _NEED_FLOATS and not keyword(called[1], "dtype")
    if (taker := call_taking(node)) is None or keyword(taker[0], "dtype"):
        return False
    package, _, name = (context.resolve(taker[0].func) or "").rpartition(".")
    if package == "torch" and name in ("mm", "mv", "matmul", "dot"):
        return any(context.value(each).is_floating for each in taker[0].args)
    if package == "torch":
        return name in _NEED_FLOATS
    return (name == "Parameter" and len(taker[0].args) + len(taker[0].keywords) == 1) or bool(
        loss_of(taker[0], context, BINARY)
    )
