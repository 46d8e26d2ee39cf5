import ast

from torchlift.api import Code, Context, Finding, Fix, code, keyword, replace, rule
from torchlift_codemods._shared import all_arguments, fix_by_evidence, is_sure
from torchlift_codemods.api._fallbacks import unless_chosen_by_version

_SOFTMAXES = ("softmax", "log_softmax", "softmin")
_NEEDED = {
    "torch.meshgrid": 'indexing="ij"',
    "torch.utils.checkpoint.checkpoint": "use_reentrant=True",
    "torch.utils.checkpoint.checkpoint_sequential": "use_reentrant=True",
}
_MODES = {"upsample_nearest": "", "upsample_bilinear": ', mode="bilinear", align_corners=True'}


@rule(ast.Call, named=[*_SOFTMAXES, *_MODES, "Softmax", "LogSoftmax", *(name.rpartition(".")[2] for name in _NEEDED)])
@unless_chosen_by_version
def api_explicit_argument(call: ast.Call, context: Context) -> Finding | None:
    """A call that warns until it states what it always meant.

    `meshgrid` means `"ij"`, not NumPy's `"xy"`. `checkpoint` is reentrant. `upsample_bilinear` aligns corners. A
    softmax without `dim` takes dimension 0 for ranks 1 and 3, and 1 for the others, so its rank must be known.

    Before:
        def grid(x: torch.Tensor):
            return torch.meshgrid(x[0], x[1]), nn.functional.softmax(x.view(2, 2, -1))
    After (safe):
        def grid(x: torch.Tensor):
            return torch.meshgrid(x[0], x[1], indexing="ij"), nn.functional.softmax(x.view(2, 2, -1), dim=0)

    Reports:
        def probabilities(x: torch.Tensor):
            return nn.functional.softmax(x)
    """
    name = context.resolve(call.func) or ""
    package, _, short = name.rpartition(".")
    if any(each.arg is None for each in call.keywords):
        return None
    if short == "checkpoint_sequential" and len(call.args) > 3:  # the fourth is `use_reentrant`
        return None
    if name in _NEEDED and keyword(call, _NEEDED[name].partition("=")[0]) is None:
        return Finding(
            f"`{short}` warns without `{_NEEDED[name]}`", fix=Fix([replace(call, _with(call, _NEEDED[name]))])
        )
    advice = "without `dim` is deprecated; it takes 0 for ranks 1 and 3, and 1 for the others"
    if name in ("torch.nn.Softmax", "torch.nn.LogSoftmax"):
        return None if all_arguments(call) else Finding(f"`{short}` {advice}")
    if package != "torch.nn.functional":
        return None
    if short in _MODES:
        change = replace(call, f"torch.nn.functional.interpolate($given{_MODES[short]})", given=all_arguments(call))
        return Finding(f"`{short}` is deprecated; use `interpolate`", fix=Fix([change]))
    if short not in _SOFTMAXES or len(call.args) != 1 or keyword(call, "dim") or isinstance(call.args[0], ast.Starred):
        return None
    value = context.value(call.args[0])
    if value.rank is None:
        return Finding(f"`{short}` {advice}")
    change = replace(call, _with(call, f"dim={int(value.rank not in (0, 1, 3))}"))
    return Finding(f"`{short}` {advice}", fix=fix_by_evidence([change], proven=is_sure(value)))


def _with(call: ast.Call, argument: str) -> Code:
    return code(f"$function($given, {argument})", function=call.func, given=all_arguments(call))
