import ast

from torchlift.api import Context, Finding, Fix, Kind, Severity, is_unpacking, keyword, rule
from torchlift_codemods._origins import stopped_with
from torchlift_codemods._shared import with_argument
from torchlift_codemods.api._fallbacks import unless_guarded


@rule(ast.Call, named=["multinomial", "load", "load_all"])
@unless_guarded
def api_missing_argument(call: ast.Call, context: Context) -> Finding | None:
    """A call that raises without an argument that used to have a default.

    `multinomial` drew one sample. `yaml.load` last used the `FullLoader`, which reads tuples as `safe_load` does not.

    Before:
        def action(scores: torch.Tensor):
            return scores.float().flatten().softmax(0).multinomial()
    After (safe):
        def action(scores: torch.Tensor):
            return scores.float().flatten().softmax(0).multinomial(num_samples=1)
    """
    name = context.resolve(call.func)
    if is_unpacking(call):
        return None
    if name in ("yaml.load", "yaml.load_all") and len(call.args) < 2 and not keyword(call, "Loader"):
        fix = Fix([with_argument(call, "Loader=yaml.FullLoader")], modules=["yaml"])
        return Finding(f"`{name}` needs a `Loader` since PyYAML 6", Severity.CRASH, fix)
    if keyword(call, "num_samples") or len(call.args) > (name is not None):
        return None
    if name == "torch.multinomial" or (name is None and _is_tensor_method(call, context)):
        fix = Fix([with_argument(call, "num_samples=1")])
        return Finding("`multinomial` needs `num_samples` now; it was 1", Severity.CRASH, fix)
    return None


def _is_tensor_method(call: ast.Call, context: Context) -> bool:
    if not isinstance(call.func, ast.Attribute) or call.func.attr != "multinomial":
        return False
    value = context.value(call.func.value)
    if value.probably(Kind.TENSOR) or stopped_with(call, '"num_samples"', context):
        return True
    is_bare = all(each.arg == "replacement" for each in call.keywords)
    return is_bare and value.may_be(Kind.UNKNOWN) and not context.project_has(r"def multinomial\(")
