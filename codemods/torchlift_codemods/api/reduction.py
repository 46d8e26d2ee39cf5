import ast

from torchlift.api import Code, Context, Finding, Kind, Severity, code, keyword, literal, replace, rule, vocabulary
from torchlift_codemods._shared import fix_by_evidence, is_in_forward
from torchlift_codemods.api._fallbacks import unless_chosen_by_version

#: The parameters up to `reduce`, after the input and target of the functions.
_ORDERS = {
    "size_average reduce": "L1Loss MSELoss KLDivLoss SmoothL1Loss SoftMarginLoss MultiLabelMarginLoss l1_loss mse_loss "
    "kl_div smooth_l1_loss soft_margin_loss multilabel_margin_loss",
    "weight size_average reduce": "BCELoss BCEWithLogitsLoss MultiLabelSoftMarginLoss binary_cross_entropy "
    "binary_cross_entropy_with_logits multilabel_soft_margin_loss",
    "weight size_average ignore_index reduce": "NLLLoss NLLLoss2d CrossEntropyLoss nll_loss cross_entropy",
    "margin size_average reduce": "HingeEmbeddingLoss MarginRankingLoss CosineEmbeddingLoss hinge_embedding_loss",
    "": "TripletMarginLoss MultiMarginLoss PoissonNLLLoss margin_ranking_loss cosine_embedding_loss "
    "triplet_margin_loss multi_margin_loss poisson_nll_loss",
}
_LOSSES = {name: order.split() for order, names in _ORDERS.items() for name in vocabulary.words(names)}
_LEGACY = ("size_average", "reduce")


@rule(ast.Call, named=_LOSSES)
@unless_chosen_by_version
def api_reduction(call: ast.Call, context: Context) -> Finding | None:
    """`size_average` and `reduce` are deprecated, and break the graph where a loss module is built in `forward`.

    They override `reduction=`, and None counts as True.

    Before:
        def losses(x: torch.Tensor, y: torch.Tensor, average: bool):
            each = nn.functional.l1_loss(x, y, reduce=False)
            return each, nn.MSELoss(False)(x, y), nn.L1Loss(size_average=average)(x, y)
    After (safe):
        def losses(x: torch.Tensor, y: torch.Tensor, average: bool):
            each = nn.functional.l1_loss(x, y, reduction="none")
            return each, nn.MSELoss(reduction="sum")(x, y), nn.L1Loss(reduction="mean" if average else "sum")(x, y)
    """
    package, _, name = (context.resolve(call.func) or "").rpartition(".")
    if not package.startswith("torch.nn") or name not in _LOSSES or any(isinstance(a, ast.Starred) for a in call.args):
        return None
    order = (["input", "target"] if name.islower() and _LOSSES[name] else []) + _LOSSES[name]
    by_position = dict(zip(order, call.args, strict=False))
    flags = {flag: node for flag in _LEGACY if (node := by_position.get(flag) or keyword(call, flag)) is not None}
    stated = keyword(call, "reduction")
    if stated is not None and literal(stated) == "elementwise_mean" and not flags:
        return Finding(
            "`elementwise_mean` is `mean` now", fix=fix_by_evidence([replace(stated, '"mean"')], proven=True)
        )
    if all(literal(node) is None for node in flags.values()):
        return None
    message = "`size_average` and `reduce` are deprecated; use `reduction`"
    severity = Severity.GRAPH_BREAK if not name.islower() and is_in_forward(call, context) else Severity.STYLE
    open_flags = [context.value(node) for node in flags.values() if literal(node) is NotImplemented]
    is_unclear = any(each.may_be(Kind.NONE) for each in open_flags) or (stated is not None and open_flags)
    if is_unclear or len(call.args) > len(order) > 0 or any(each.arg is None for each in call.keywords):
        return Finding(message, severity)
    cut = next((index for index, each in enumerate(order[: len(call.args)]) if each in _LEGACY), len(call.args))
    later = [
        code(f"{each}=$value", value=by_position[each]) for each in order[cut : len(call.args)] if each not in _LEGACY
    ]
    named = [each for each in call.keywords if each.arg not in (*_LEGACY, "reduction")]
    given: list[ast.expr | ast.keyword | Code] = [*call.args[:cut], *later, *named]
    change = replace(
        call, "$loss($given, reduction=$reduction)", loss=call.func, given=given, reduction=_reduction(flags)
    )
    is_proven = all(each.only(Kind.NUMBER) for each in open_flags)
    return Finding(
        message,
        severity,
        fix_by_evidence([change], proven=is_proven, note="" if is_proven else "takes the flag never to be None"),
    )


def _reduction(flags: dict[str, ast.expr]) -> Code:
    def choose(flag: str, if_set: Code, if_not: Code) -> Code:
        known = literal(flags[flag]) if flag in flags else None
        if known is NotImplemented:
            return code("$a if $flag else $b", a=if_set, flag=flags[flag], b=if_not)
        return if_set if known is None or known else if_not

    return choose("reduce", choose("size_average", code('"mean"'), code('"sum"')), code('"none"'))
