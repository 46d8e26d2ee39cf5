import ast

from torchlift.api import (
    Certainty,
    Context,
    Finding,
    Fix,
    FixClass,
    Proof,
    Role,
    call_taking,
    dotted,
    find,
    last_name,
    method_call,
    parent,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods._shared import body_around, fix_by_evidence, guess, is_constant, is_in_forward, is_without_grad
from torchlift_codemods.legacy._data import awaits_backward, first_item, tensor_certainty, writer
from torchlift_codemods.legacy._wrapper import VARIABLE, is_undisturbed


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
    uses = context.uses(data)
    if any(use.role is Role.ALTER for use in uses):
        return None
    is_written = any(use.role is Role.WRITE for use in uses)
    is_detached = is_constant(value) and is_undisturbed(uses, context)
    if uses and all(_is_initialised(use.node, context) for use in uses):
        is_detached, is_written = True, False
    is_computed_with = all(use.role is Role.READ for use in uses) and not _is_exported(data)
    is_needless = (
        is_detached or _gives_no_gradient(data, context) or (is_computed_with and is_without_grad(data, context))
    )
    changes = [replace(data, "$x" if is_needless else "$x.detach()", x=tensor)]
    message = "`.data` bypasses autograd's checks"
    if is_written and (is_in_forward(data, context) or awaits_backward(data, context)):
        return Finding(f"{message}, and this value is written to while a backward pass may need it")
    if certainty is Certainty.ASSUMED:
        return Finding(message, fix=guess(changes, f"`{context.source(tensor)}` is a tensor"))
    if is_written or (
        _is_changed_in_place(tensor) and not _gives_no_gradient(data, context) and is_in_forward(data, context)
    ):
        note = "autograd now notices writes to this memory, and raises if a backward pass needs the old values"
        return Finding(message, fix=Fix(changes, FixClass.UNSAFE, note, Proof.FUNCTION))
    return Finding(message, fix=fix_by_evidence(changes, proven=certainty is Certainty.PROVEN))


def _is_initialised(node: ast.AST, context: Context) -> bool:
    taker = call_taking(node)
    return taker is not None and (context.resolve(taker[0].func) or "").startswith("torch.nn.init.")


def _gives_no_gradient(data: ast.Attribute, context: Context) -> bool:
    above, taker = parent(data), call_taking(data)
    if isinstance(above, ast.Attribute):
        return above.attr in vocabulary.WITHOUT_GRADIENT
    if taker is not None:
        takers = vocabulary.COMPARISONS | vocabulary.LIKE_FACTORIES | {"resize_as_", "view_as", "expand_as", "type_as"}
        name = context.resolve(taker[0].func) or "torch."
        return name == "builtins.len" or (name.startswith("torch.") and last_name(taker[0].func) in takers)
    return isinstance(above, ast.Compare) and not isinstance(above.ops[0], ast.Is | ast.IsNot)


def _is_exported(data: ast.Attribute) -> bool:
    """Whether it goes to NumPy or is printed, where `requires_grad` shows even under `no_grad`."""
    node: ast.AST = data
    while (called := method_call(node)) and called[0] in vocabulary.ALIASING:
        if called[0] == "numpy":
            return True
        node = called[1]
    taker = call_taking(node)
    operations = vocabulary.TENSOR_METHODS | vocabulary.ELEMENTWISE | vocabulary.PRODUCTS
    is_operation = taker is None or (last_name(taker[0].func) or "").rstrip("_") in operations
    return not is_operation or isinstance(parent(node), ast.FormattedValue | ast.Tuple | ast.List)


def _is_changed_in_place(tensor: ast.expr) -> bool:
    name = dotted(tensor)
    same = (each for each in find(body_around(tensor), type(tensor)) if dotted(each) == name) if name else ()
    return any(writer(each) is not None for each in same)
