import ast

from torchlift.api import Context, Finding, Kind, Severity, rule, vocabulary
from torchlift_codemods.legacy._chain import read_chain
from torchlift_codemods.legacy._construction import construct, fix_for
from torchlift_codemods.legacy._placement import device_of


@rule(ast.Call, named=[*vocabulary.TENSOR_TYPES, "Tensor"])
def legacy_constructor(call: ast.Call, context: Context) -> Finding | None:
    """`torch.FloatTensor(v)` takes a size or data, and `torch.compile` silently reads a `torch.Size` as data.

    A size that comes from a tensor gives a `*_like` call. It keeps `dtype=` unless that tensor is proven floating.

    Before:
        def perturb(logits: torch.Tensor, labels: torch.Tensor):
            scores = logits.sigmoid()
            noise = torch.FloatTensor(scores.size()).normal_()
            return scores + noise, torch.FloatTensor(labels.size()).fill_(0.9)
    After (safe):
        def perturb(logits: torch.Tensor, labels: torch.Tensor):
            scores = logits.sigmoid()
            noise = torch.randn_like(scores)
            return scores + noise, torch.full_like(labels, 0.9, dtype=torch.float32)

    Numbers are sizes; lists, tuples and arrays are data.

    Before:
        def make(n: int):
            weights = torch.Tensor(n, 2).uniform_(-1, 1)
            return weights, torch.LongTensor(n).zero_(), torch.LongTensor([n])
    After (safe):
        def make(n: int):
            weights = torch.empty(n, 2).uniform_(-1, 1)
            return weights, torch.zeros(n, dtype=torch.long), torch.tensor([n], dtype=torch.long)

    A type chosen by a flag becomes a device chosen by that flag.

    Before:
        cuda = torch.cuda.is_available()
        Tensor = torch.cuda.FloatTensor if cuda else torch.FloatTensor

        def targets(n: int):
            return Tensor(n, 1).fill_(1.0)
    After (safe):
        cuda = torch.cuda.is_available()
        device = torch.device("cuda" if cuda else "cpu")

        def targets(n: int):
            return torch.ones(n, 1, dtype=torch.float32, device=device)

    Reports:
        def parameter(given):
            return nn.Parameter(torch.FloatTensor(given))
    """
    made = None if isinstance(call.func, ast.Constant) else context.tensor_type(call.func)
    if made is None:
        return None
    name = context.source(call.func)
    chain = read_chain(call, context, made.dtype is None or "float" in made.dtype)
    if chain is None:
        message = f"`{name}` takes a size or data, and which is unclear here; use `torch.empty` or `torch.as_tensor`"
        return Finding(message)
    is_misread = len(call.args) == 1 and chain.data is None and context.value(call.args[0]).may_be(Kind.SIZE)
    message = (
        f"`torch.compile` reads the size given to `{name}` as data"
        if is_misread
        else f"`{name}` is a legacy constructor"
    )
    device = device_of(made, call.func, context)
    if device is None:
        return Finding(f"{message}; keep a `torch.device` where this type is chosen, and give it to a factory")
    fix = fix_for([construct(chain, made, device, context)])
    return Finding(message, Severity.WRONG_RESULT if is_misread else Severity.STYLE, fix)
