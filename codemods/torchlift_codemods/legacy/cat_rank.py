import ast

from torchlift.api import Context, Drift, Finding, last_name, replace, rule
from torchlift_codemods._drift import Restoration
from torchlift_codemods._shared import is_sure


@rule(ast.Call, named=["cat"])
def legacy_cat_rank(call: ast.Call, context: Context) -> Finding | None:
    """`torch.cat` takes only tensors of one rank. Before PyTorch 0.4 it gave the others trailing dimensions of size 1.

    Before:
        def history(x: torch.Tensor):
            flat = x.reshape(2, -1)
            return torch.cat([flat.reshape(2, -1, 1), flat])
    After (safe):
        def history(x: torch.Tensor):
            flat = x.reshape(2, -1)
            return torch.cat([flat.reshape(2, -1, 1), flat.unsqueeze(-1)])

    A list that is built elsewhere is fixed where `migrate --run` saw it.
    """
    if not call.args:
        return None
    tensors = call.args[0]
    items = tensors.elts if isinstance(tensors, ast.List | ast.Tuple) else []
    if any(isinstance(each, ast.Starred) for each in items):
        items = []
    if sighting := context.seen(call, Drift.PADDED_CAT):
        ranks = [len(shape) for shape in sighting.shapes]
    elif _mentions_reshaping(items) and context.resolve(call.func) == "torch.cat":
        values = [context.value(each) for each in items]
        ranks = [each.rank or 0 for each in values if each.is_tensor and is_sure(each)]
        if len(ranks) < len(items) or min(ranks) < 2:  # an empty vector is allowed beside any rank
            return None
    else:
        return None
    highest, message = max(ranks), "`torch.cat` takes only tensors of one rank now"
    if min(ranks) == highest or (sighting and _is_padded(tensors, items, ranks)):
        return None
    if len(items) == len(ranks):
        short = [(each, highest - rank) for each, rank in zip(items, ranks, strict=True) if rank < highest]
        changes = [replace(each, "$x" + ".unsqueeze(-1)" * missing, x=each) for each, missing in short]
        note = "the tensors always have the ranks that the run saw"
        return Restoration(Drift.PADDED_CAT, changes, note, is_exact=sighting is None).crash(message)
    if set(ranks) == {2, 3}:
        change = replace(tensors, "torch.atleast_3d($tensors)", tensors=tensors)
    else:
        padded = f"each.reshape(each.shape + (1,) * ({highest} - each.dim()))"
        change = replace(tensors, f"[{padded} for each in $tensors]", tensors=tensors)
    return Restoration(Drift.PADDED_CAT, [change], "the shorter shapes get trailing dimensions").crash(message)


def _is_padded(tensors: ast.expr, items: list[ast.expr], ranks: list[int]) -> bool:
    """Whether the fix was made after the run."""
    if len(items) == len(ranks):
        return ast.unparse(items[ranks.index(min(ranks))]).endswith(".unsqueeze(-1)")
    return "atleast_3d(" in ast.unparse(tensors) or "each.shape + (1,)" in ast.unparse(tensors)


def _mentions_reshaping(items: list[ast.expr]) -> bool:
    """Only then can the source show two ranks. It is much cheaper to ask than they are."""
    return any(isinstance(each, ast.Call) and last_name(each.func) in ("view", "reshape") for each in items)
