import ast
from dataclasses import replace as updated

from torchlift.api import (
    Certainty,
    Change,
    Choice,
    Code,
    Context,
    Finding,
    Kind,
    Severity,
    block_of,
    code,
    dotted,
    find,
    last_name,
    remove,
    replace,
    rule,
    same_tree,
)
from torchlift_codemods._shared import all_arguments, fix_by_evidence, receiver
from torchlift_codemods.legacy._chain import read_chain
from torchlift_codemods.legacy._construction import Construction, construct, fix_for
from torchlift_codemods.legacy._placement import Device, chosen_device, tested_tensor
from torchlift_codemods.legacy._wrapper import VARIABLE
from torchlift_codemods.legacy.type_cast import cast

_PLAIN_FACTORIES = {f"torch.{name}" for name in "zeros ones empty full eye arange linspace tensor".split()}
#: None stands for `**options`.
_ABOUT_PLACEMENT = ("device", "requires_grad", "pin_memory", "out", None)


@rule(ast.If, ast.IfExp)
def legacy_device_branch(branch: ast.If | ast.IfExp, context: Context) -> Finding | None:
    """Two arms that differ only in device are one line.

    Before:
        def sample(mean: torch.Tensor, log_variance: torch.Tensor, use_cuda: bool):
            spread = (0.5 * log_variance).exp()
            if use_cuda:
                noise = torch.cuda.FloatTensor(spread.size()).normal_()
            else:
                noise = torch.FloatTensor(spread.size()).normal_()
            return mean + noise * spread
    After (safe):
        def sample(mean: torch.Tensor, log_variance: torch.Tensor, use_cuda: bool):
            spread = (0.5 * log_variance).exp()
            noise = torch.randn_like(spread)
            return mean + noise * spread

    Before:
        def identity(x: torch.Tensor):
            return torch.eye(3).cuda() if x.is_cuda else torch.eye(3)
    After (safe):
        def identity(x: torch.Tensor):
            return torch.eye(3, device=x.device)

    Before:
        def padding(x: torch.Tensor):
            zeros = torch.zeros(x.size(0), 1)
            if x.is_cuda:
                zeros = zeros.cuda()
            return zeros
    After (safe):
        def padding(x: torch.Tensor):
            zeros = torch.zeros(x.size(0), 1, device=x.device)
            return zeros

    Leaves alone:
        def place(x: torch.Tensor, use_cuda: bool):
            if use_cuda:
                x = x.cuda()
            return x
    """
    arms = [arm if isinstance(arm, list) else [arm] for arm in (branch.body, branch.orelse)]
    if not arms[1]:
        return _one_armed(branch, context) if isinstance(branch, ast.If) else None
    if len(arms[0]) != len(arms[1]) or any(
        type(a) is not type(b) for a, b in zip(*arms, strict=True) if isinstance(a, ast.stmt)
    ):
        return None
    for negated, (on_cuda, on_cpu) in enumerate((arms, arms[::-1])):
        pairs = _differences(on_cuda, on_cpu, context)
        if pairs and context.is_pure(branch.test):
            return _merged(branch, _choice(branch.test, bool(negated)), pairs, context, bool(negated))
    return None


def _choice(test: ast.expr, negated: bool) -> Choice:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return Choice(test.operand, not negated)
    return Choice(test, negated)


def _merged(
    branch: ast.If | ast.IfExp, choice: Choice, pairs: list[tuple[ast.Call, ast.expr]], context: Context, first: bool
) -> Finding | None:
    # A test that an arm changes would be read too late.
    stored = {name.id for name in find(branch, ast.Name) if isinstance(name.ctx, ast.Store)}
    is_late = (
        isinstance(branch, ast.If) and len(branch.body) > 1 and any(n.id in stored for n in find(branch.test, ast.Name))
    )
    device = chosen_device(choice, pairs[0][1], context)
    parts = [_on_device(on_cuda, on_cpu, device, context) for on_cuda, on_cpu in pairs] if device else []
    if is_late or not parts or None in parts:
        return None
    kept = branch.body if first else branch.orelse
    fix = fix_for([part for part in parts if part], replace(branch, "$kept", kept=kept))
    is_misread = any(
        context.value(given).may_be(Kind.SIZE)
        for call, _ in pairs
        for given in call.args[:1]
        if context.tensor_type(call.func)
    )
    if is_misread:
        return Finding("`torch.compile` reads the size given to these constructors as data", Severity.WRONG_RESULT, fix)
    return Finding("these arms differ only in device", Severity.STYLE, fix)


def _differences(on_cuda: object, on_cpu: object, context: Context) -> list[tuple[ast.Call, ast.expr]] | None:
    """The places where two trees differ, if all of them are differences of device."""
    pairs, pending = [], [(on_cuda, on_cpu)]
    while pending:
        left, right = pending.pop()
        if isinstance(left, ast.Call) and isinstance(right, ast.expr) and _is_device_pair(left, right, context):
            pairs.append((left, right))
        elif type(left) is not type(right):
            return None
        elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
            pending += zip(left, right, strict=True)
        elif isinstance(left, ast.AST):
            pending += [(getattr(left, name, None), getattr(right, name, None)) for name in left._fields]
        elif left != right:
            return None
    return pairs


def _is_device_pair(on_cuda: ast.Call, on_cpu: ast.expr, context: Context) -> bool:
    if (moved := receiver(on_cuda, "cuda")) and not on_cuda.args and not on_cuda.keywords:
        return same_tree(moved, on_cpu)
    if not isinstance(on_cpu, ast.Call):
        return False
    first, second = on_cuda.func, on_cpu.func
    if receiver(on_cuda, "type") and len(on_cuda.args) == len(on_cpu.args) == 1 and same_tree(first, second):
        first, second = on_cuda.args[0], on_cpu.args[0]
    elif not (last_name(first) or "").endswith("Tensor") or not same_tree(
        all_arguments(on_cuda), all_arguments(on_cpu)
    ):
        return False
    left, right = context.tensor_type(first), context.tensor_type(second)
    if left is None or right is None:
        return False
    return left.cuda is True and right.cuda is False and left.dtype == (right.dtype or "float32")


def _on_device(on_cuda: ast.Call, on_cpu: ast.expr, device: Device, context: Context) -> Construction | None:
    """The CPU arm's expression, made on the chosen device."""
    assert device.code is not None
    if receiver(on_cuda, "cuda"):
        return _moved(on_cpu, device, context)
    assert isinstance(on_cpu, ast.Call)
    tensor = receiver(on_cpu, "type")
    made = context.tensor_type(on_cuda.args[0] if tensor else on_cuda.func)
    assert made is not None
    made = updated(made, cuda=None)
    if tensor is not None:
        return Construction(cast(on_cpu, tensor, made, device, context), Certainty.PROVEN)
    chain = read_chain(on_cpu, context, "float" in (made.dtype or "float"))
    return construct(chain, made, device, context) if chain else None


def _moved(node: ast.expr, device: Device, context: Context) -> Construction | None:
    assert device.code is not None
    # `.to("cpu")` would bring back a tensor that the original left on the GPU.
    if (
        not context.value(node).host
        or not context.value(node).is_tensor
        or (isinstance(node, ast.Name) and not device.follows)
    ):
        return None
    change = _made_on(node, device.code, context) or replace(node, "$x.to($device)", x=node, device=device.code)
    return Construction([change], Certainty.PROVEN)


def _made_on(node: ast.expr, device: Code, context: Context) -> Change | None:
    """None unless it is a factory's call that gives the same numbers there, and says nothing of placement itself."""
    if isinstance(node, ast.Call) and context.resolve(node.func) == VARIABLE and len(all_arguments(node)) == 1:
        node = node.args[0] if node.args else node
    if not isinstance(node, ast.Call) or context.resolve(node.func) not in _PLAIN_FACTORIES:
        return None
    if any(given.arg in _ABOUT_PLACEMENT for given in node.keywords):
        return None
    return replace(node, "$make($given, device=$device)", make=node.func, given=all_arguments(node), device=device)


def _one_armed(branch: ast.If, context: Context) -> Finding | None:
    """`if x.is_cuda: mask = mask.cuda()`, which picks the wrong GPU where there are several."""
    match branch.body:
        case [ast.Assign([ast.Name(name) as target], ast.Call() as move)]:
            moved = receiver(move, "cuda")
            is_plain = not move.keywords and all(receiver(given, "get_device") for given in move.args)
            if not isinstance(moved, ast.Name) or moved.id != name or not is_plain:
                return None
            model = tested_tensor(branch.test, context)
            if model is None or not context.value(moved).host:
                return None
            change = replace(branch, "$name = $x.to($model.device)", name=target, x=moved, model=model)
            made = _made_just_before(branch, name, model, context)
            is_proven = context.value(model).certainty > Certainty.ASSUMED
            fix = fix_by_evidence([made, remove(branch)] if made else [change], proven=is_proven)
            return Finding("this moves to the current GPU, not to the tensor's", fix=fix)
    return None


def _made_just_before(branch: ast.If, name: str, model: ast.expr, context: Context) -> Change | None:
    """The statement above makes the tensor, and can as well make it on the model's device."""
    block = block_of(branch)
    match block[block.index(branch) - 1] if branch is not block[0] else None:
        case ast.Assign([ast.Name(made)], value) if made == name and dotted(model) and context.is_pure(model):
            if all(each.id != name for each in find(model, ast.Name)):
                return _made_on(value, code("$x.device", x=model), context)
    return None
