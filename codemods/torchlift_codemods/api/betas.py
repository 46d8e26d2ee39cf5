import ast

from torchlift.api import Change, Context, Finding, Fix, Severity, keyword, last_name, literal, replace, rule
from torchlift_codemods._origins import origins, stopped_with

_STRICT = ("torch.optim.Adam", "torch.optim.AdamW", "torch.optim.adam.Adam", "torch.optim.adamw.AdamW")


@rule(ast.Call, if_text="Adam")
def api_betas(call: ast.Call, context: Context) -> Finding | None:
    """`Adam` and `AdamW` refuse an integer among their `betas` from PyTorch 2.6 on, such as the 0 that many GANs use.

    Before:
        def stepped(x: torch.Tensor):
            weight = nn.Parameter(x.detach().float().clone())
            return torch.optim.Adam([weight], betas=(0, 0.9)).defaults["betas"]
    After (safe):
        def stepped(x: torch.Tensor):
            weight = nn.Parameter(x.detach().float().clone())
            return torch.optim.Adam([weight], betas=(0.0, 0.9)).defaults["betas"]
    """
    betas = keyword(call, "betas") or (call.args[2] if len(call.args) > 2 and "Adam" in _called(call) else None)
    if betas is None or not context.targets(2, 6):
        return None
    was_refused = stopped_with(call, "betas must be", context)
    if not was_refused and context.resolve(call.func) not in _STRICT:
        return None
    changes: list[Change] = []
    if isinstance(betas, ast.Tuple | ast.List) and len(betas.elts) == 2:
        changes = [_as_float(each) for each in betas.elts if _needs_float(each, was_refused, context)]
    elif "map(float" not in ast.unparse(betas):
        items = [item for each in origins(betas, context) for item in getattr(each, "elts", ())]
        if was_refused or any(_needs_float(each, False, context) for each in items):
            changes = [replace(betas, "tuple(map(float, $betas))", betas=betas)]
    return Finding("`betas` must both be floats now", Severity.CRASH, Fix(changes)) if changes else None


def _called(call: ast.Call) -> str:
    return last_name(call.func) or ""


def _needs_float(beta: ast.expr, was_refused: bool, context: Context) -> bool:
    if isinstance(literal(beta), float) or (isinstance(beta, ast.Call) and _called(beta) == "float"):
        return False
    if was_refused or any(type(literal(each)) is int for each in origins(beta, context)):
        return True
    # argparse does not convert a default, whatever the option's type.
    option = beta.attr.replace("_", "[-_]") if isinstance(beta, ast.Attribute) else None
    return option is not None and context.project_has(rf"""--{option}['"][^()]*default *= *\d+ *[,)]""")


def _as_float(beta: ast.expr) -> Change:
    known = literal(beta)
    return replace(beta, repr(float(known))) if isinstance(known, int) else replace(beta, "float($beta)", beta=beta)
