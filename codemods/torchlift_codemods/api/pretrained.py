import ast

from torchlift.api import Context, Finding, Fix, code, keyword, replace, rule
from torchlift_codemods.api._calls import is_set
from torchlift_codemods.api._fallbacks import unless_chosen_by_version

#: What `pretrained=True` loaded, by package.
_WEIGHTS = {
    "torchvision.models.detection": "COCO_V1",
    "torchvision.models.segmentation": "COCO_WITH_VOC_LABELS_V1",
    "torchvision.models.video": "KINETICS400_V1",
    "torchvision.models.quantization": None,
    "torchvision.models.optical_flow": None,
    "torchvision.models": "IMAGENET1K_V1",
}


@rule(ast.Call, if_text=r"torchvision\.models|torchvision import .*models")
@unless_chosen_by_version
def api_pretrained(call: ast.Call, context: Context) -> Finding | None:
    """torchvision's `pretrained=True` is deprecated. It means the V1 weights, where `"DEFAULT"` may pick V2.

    Before:
        def backbone():
            import torchvision
            return torchvision.models.resnet50(pretrained=True)
    After (safe):
        def backbone():
            import torchvision
            return torchvision.models.resnet50(weights="IMAGENET1K_V1")
    """
    flag = keyword(call, "pretrained") or (
        call.args[0] if len(call.args) == 1 and is_set(call.args[0], False) is not None else None
    )
    if flag is None and keyword(call, "pretrained_backbone") is None:
        return None
    name = context.resolve(call.func) or ""
    package = next((each for each in _WEIGHTS if name.startswith(f"{each}.")), None)
    if (
        package is None
        or not name.rpartition(".")[2].islower()
        or name.rpartition(".")[2].startswith(("_", "get_", "make_", "conv"))
    ):
        return None
    message, weights = "`pretrained` and `pretrained_backbone` are deprecated; use `weights`", _WEIGHTS[package]
    if (
        flag is None
        or weights is None
        or keyword(call, "pretrained_backbone")
        or name.endswith("_backbone")  # these load a classifier's weights
        or [each for each in call.args if each is not flag]
    ):
        return Finding(message)
    choices = {True: f'"{weights}"', False: "None", None: f'"{weights}" if $flag else None'}
    rest = [each for each in call.keywords if each.value is not flag]
    chosen = code(f"weights={choices[is_set(flag, False)]}", flag=flag)
    change = replace(call, "$model($weights, $rest)", model=call.func, weights=chosen, rest=rest)
    return Finding(message, fix=Fix([change]))
