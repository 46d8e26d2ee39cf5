import ast

from torchlift.api import (
    Certainty,
    Context,
    Finding,
    Fix,
    FixClass,
    Role,
    call_taking,
    parent,
    replace,
    rule,
)
from torchlift_codemods._shared import fix_by_evidence, guess, is_constant
from torchlift_codemods.legacy._data import first_item, is_graph_harmless, tensor_certainty, writer
from torchlift_codemods.legacy._versions import onward_uses, unwritten, write_fix
from torchlift_codemods.legacy._wrapper import VARIABLE, is_undisturbed

_MESSAGE = "`.data` bypasses autograd's checks"


@rule(ast.Attribute, named=["data"])
def legacy_data_read(data: ast.Attribute, context: Context) -> Finding | None:
    """Reading `.data` hides later changes from autograd's checks, and tracing freezes the value.

    It becomes `.detach()`, or nothing where no gradient could pass anyway.

    Before:
        def report(x: torch.Tensor, y: torch.Tensor):
            return x - x.data.max(), x.data.size(0), x.eq(y.data)
    After (safe):
        def report(x: torch.Tensor, y: torch.Tensor):
            return x - x.detach().max(), x.size(0), x.eq(y)

    It stays where a backward pass needs the value and the tensor is written to first, since that would then raise.

    Reports:
        def score(query: torch.Tensor, queue: torch.Tensor):
            logits = query @ queue.data
            queue.zero_()
            return logits

    Arrays, datasets and packed sequences have a `.data` of their own.

    Leaves alone:
        def raw(pixels: np.ndarray, packed: nn.utils.rnn.PackedSequence):
            return pixels.data, packed.data.sum()
    """
    if not isinstance(data.ctx, ast.Load) or writer(data) is not None:
        return None
    certainty = tensor_certainty(data, context)
    tensor, taker = data.value, call_taking(data)
    if certainty is None or (taker and context.resolve(taker[0].func) in (VARIABLE, "builtins.type")):
        return None
    value = context.value(tensor)
    if (item := first_item(data)) and not value.rank and (parent(data) is item or value.rank == 0):
        return None
    uses = onward_uses(data, context)
    if any(use.role is Role.ALTER for use in uses):
        return None
    is_needless = (
        (is_constant(value) and is_undisturbed(uses, context))
        or (bool(uses) and all(_is_initialised(use.node, context) for use in uses))
        or is_graph_harmless(data, context)
    )
    changes = [replace(data, "$x" if is_needless else "$x.detach()", x=tensor)]
    name = context.source(tensor)
    writes = [use.node for use in uses if use.role is Role.WRITE]
    fix = write_fix(changes, tensor, writes, context) if writes else Fix(changes)
    untouched = unwritten(data, uses, context)
    if fix is None or untouched is None:
        return Finding(f"{_MESSAGE}, and `{name}` is written to while a backward pass may need it; clone it first")
    if certainty is Certainty.ASSUMED:
        return Finding(_MESSAGE, fix=guess(changes, f"`{name}` is a tensor"))
    if untouched is Certainty.ASSUMED:
        return Finding(_MESSAGE, fix=guess(changes, f"nothing writes to `{name}` while a backward pass needs it"))
    if fix.kind is FixClass.SAFE:
        fix = fix_by_evidence(changes, proven=min(certainty, untouched) is Certainty.PROVEN)
    return Finding(_MESSAGE, fix=fix)


def _is_initialised(node: ast.AST, context: Context) -> bool:
    taker = call_taking(node)
    return taker is not None and (context.resolve(taker[0].func) or "").startswith("torch.nn.init.")
