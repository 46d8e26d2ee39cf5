import ast

from torchlift.api import Context, Finding, Severity, call_taking, keyword, last_name, method_call, parent, rule
from torchlift_codemods.api._fallbacks import unless_chosen_by_version

_ADVICE = {
    "torch.nn.utils.weight_norm": "`parametrizations.weight_norm` loads old checkpoints, but saves other keys, "
    "and has no `weight_g` or `remove_weight_norm`",
    "torch.testing.assert_allclose": "`torch.testing.assert_close` has stricter tolerances, and also checks the dtype",
    "torch.backends.cuda.sdp_kernel": "`torch.nn.attention.sdpa_kernel` takes a list of backends",
    "torchvision.transforms.v2.ToTensor": "use `v2.ToImage()` and then `v2.ToDtype(torch.float32, scale=True)`",
}
_MODULE_METHODS = ("eval", "train", "state_dict", "parameters", "named_parameters", "modules")


@rule(ast.Call, named=[*(name.rpartition(".")[2] for name in _ADVICE), "load"])
@unless_chosen_by_version
def api_no_equivalent(call: ast.Call, context: Context) -> Finding | None:
    """A deprecated call whose successor behaves differently, so that the choice is yours.

    That includes `torch.load` of a whole pickled model, which raises now. `weights_only=True` would not help, and
    `weights_only=False` runs whatever code the file holds, so neither is added for you.

    Reports:
        def restore(path: str):
            model = torch.load(path)
            model.eval()

    Leaves alone:
        def restore(model: nn.Module, path: str):
            model.load_state_dict(torch.load(path))
    """
    name = context.resolve(call.func) or ""
    if name in _ADVICE:
        return Finding(f"`{name.rpartition('.')[2]}` is deprecated; {_ADVICE[name]}")
    if name != "torch.load" or keyword(call, "weights_only") or any(each.arg is None for each in call.keywords):
        return None
    readers = context.readers(call) or [call]
    advice = "save a state dict, or pass `weights_only=False` if you trust the file"
    if any(
        (method_call(each) or ("",))[0] in _MODULE_METHODS or getattr(parent(each), "func", None) is each
        for each in readers
    ):
        return Finding(f"`torch.load` refuses a pickled model now; {advice}", Severity.CRASH)
    if all((taker := call_taking(each)) and last_name(taker[0].func) == "load_state_dict" for each in readers):
        return None
    return Finding(f"`torch.load` now refuses a file with anything but tensors and plain values in it; {advice}")
