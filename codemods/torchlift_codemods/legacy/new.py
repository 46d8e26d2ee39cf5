import ast

from torchlift.api import (
    Certainty,
    Code,
    Context,
    Finding,
    Kind,
    code,
    method_call,
    replace,
    rule,
    same_tree,
    vocabulary,
)
from torchlift_codemods.legacy._chain import Chain, read_chain
from torchlift_codemods.legacy._construction import (
    Construction,
    as_own_object,
    assumption,
    fix_for,
    like_call,
    size_arguments,
)
from torchlift_codemods.legacy._likeness import Likeness


@rule(ast.Call, named=["new"])
def legacy_new(call: ast.Call, context: Context) -> Finding | None:
    """`x.new(v)` takes a size or data, and tracing bakes the size in.

    Before:
        def states(x: torch.Tensor, n: int):
            return x.new(n, 2).zero_(), x * x.new(x.size()).fill_(0.5), x.data.new().resize_(n).bernoulli_(0.5)
    After (safe):
        def states(x: torch.Tensor, n: int):
            return x.new_zeros(n, 2), x * torch.full_like(x, 0.5), x.new_empty(n).bernoulli_(0.5)

    Before:
        def weights(x: torch.Tensor):
            return x.new([1, 2, 3])
    After (safe):
        def weights(x: torch.Tensor):
            return x.new_tensor([1, 2, 3])

    Leaves alone:
        def canvas(Image, size):
            return Image.new("RGB", size)
    """
    if not isinstance(call.func, ast.Attribute) or context.resolve(call.func):
        return None
    model, certainty = _model(call, call.func.value, context)
    if model is None:
        return None
    chain = read_chain(call, context, is_floating=True)
    new = _modern(model, chain, context) if chain else None
    if chain is None or new is None:
        return Finding("`.new` takes a size or data, and which is unclear here; use `.new_empty` or `.new_tensor`")
    guessed = assumption(chain, context) if certainty else f"`{context.source(model)}` is a tensor"
    construction = Construction([*chain.cleanup, replace(chain.outer, new)], min(certainty, chain.certainty), guessed)
    return Finding("`.new` is a legacy constructor", fix=fix_for([construction]))


def _model(call: ast.Call, node: ast.expr, context: Context) -> tuple[ast.expr | None, Certainty]:
    """The tensor that gives the dtype and device, without a needless `.data`."""
    if isinstance(node, ast.Attribute) and node.attr == "data" and context.value(node.value).is_tensor:
        node = node.value
    value, chained = context.value(node), method_call(call)
    if chained and vocabulary.is_tensor_only(chained[0]) and value.may_be(Kind.TENSOR | Kind.UNKNOWN):
        return node, Certainty.PROVEN
    if value.probably(Kind.TENSOR | Kind.BATCH):
        return node, Certainty.PROVEN if value.is_proven else Certainty.LIKELY
    return None, Certainty.ASSUMED


def _modern(model: ast.expr, chain: Chain, context: Context) -> Code | None:
    if chain.data is not None:
        value = context.value(chain.data)
        if value.only(Kind.SEQUENCE):
            return code("$x.new_tensor($data)", x=model, data=chain.data)
        if not context.is_pure(model):
            return None
        # `new_tensor` would copy and detach what `.new` shares.
        shared = code("torch.as_tensor($data, dtype=$x.dtype, device=$x.device)", x=model, data=chain.data)
        return as_own_object(shared, chain, context)
    like = chain.like
    if isinstance(like, ast.Attribute) and like.attr == "data" and same_tree(like.value, model):
        like = chain.like = like.value
    if like is not None and same_tree(like, model) and context.is_pure(model):
        return like_call(chain, Likeness(chain, like, context), [])
    chain.cleanup = []
    sizes: list[ast.expr | Code]
    sizes = size_arguments(chain, context) if chain.sizes or like is None else [code("$x.shape", x=like)]
    if like is not None and not chain.sizes and chain.fill_value is not None:
        sizes.append(chain.fill_value)
    draw = {"randn": "normal_", "rand": "uniform_"}.get(chain.factory)
    template = f"$x.new_empty($sizes).{draw}()" if draw else f"$x.new_{chain.factory}($sizes)"
    return code(template, x=model, sizes=sizes)
