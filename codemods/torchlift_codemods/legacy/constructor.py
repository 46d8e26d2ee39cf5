import ast

from torchlift.api import Context, Finding, Kind, Severity, replace, rule, vocabulary
from torchlift_codemods._shared import fix_by_evidence
from torchlift_codemods.legacy._chain import read_chain
from torchlift_codemods.legacy._construction import construct, fix_for
from torchlift_codemods.legacy._placement import device_of


@rule(ast.Call, named=[*vocabulary.TENSOR_TYPES, "Tensor"])
def legacy_constructor(call: ast.Call, context: Context) -> Finding | None:
    """`torch.FloatTensor(v)` takes a size or data, and `torch.compile` silently reads a `torch.Size` as data.

    A size that comes from a tensor gives a `*_like` call. Noise that is only combined with that tensor follows it.

    Before:
        def perturb(logits: torch.Tensor):
            scores = logits.sigmoid()
            noise = torch.FloatTensor(scores.size()).normal_()
            return scores + noise
    After (safe):
        def perturb(logits: torch.Tensor):
            scores = logits.sigmoid()
            noise = torch.randn_like(scores)
            return scores + noise

    Anything else gains `dtype=`, `device=` or `memory_format=` where later code could tell the difference.

    Before:
        def distance(scores: torch.Tensor):
            return (scores - torch.FloatTensor(scores.size()).fill_(0.9)).abs()
    After (safe):
        def distance(scores: torch.Tensor):
            return (scores - torch.full_like(scores, 0.9, dtype=torch.float32)).abs()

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
        return _of_given_type(call, context)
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


def _of_given_type(call: ast.Call, context: Context) -> Finding | None:
    """The caller chooses the type, so it stays; only the way that the size is given changes."""
    is_size = len(call.args) == 1 and not call.keywords and not isinstance(call.args[0], ast.Starred)
    if not is_size or context.default_type(call.func) is None:
        return None
    value = context.value(call.args[0])
    if not value.only(Kind.SIZE):
        return None
    change = replace(call, "$type(*$size)", type=call.func, size=call.args[0])
    fix = fix_by_evidence([change], proven=False, note="takes the size to have at least one dimension")
    message = f"`torch.compile` reads the size given to `{context.source(call.func)}` as data"
    return Finding(message, Severity.WRONG_RESULT, fix)
