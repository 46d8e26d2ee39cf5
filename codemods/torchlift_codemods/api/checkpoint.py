import ast
from collections.abc import Collection

from torchlift.api import (
    Context,
    Drift,
    Finding,
    Fix,
    FixClass,
    Severity,
    ancestors,
    call_taking,
    keyword,
    last_name,
    method_call,
    parent,
    replace,
    rule,
    statement_of,
)
from torchlift_codemods._shared import with_argument
from torchlift_codemods.api._fallbacks import unless_chosen_by_version
from torchlift_codemods.api._saved import contents_of, saves_for

_MODULE_METHODS = ("eval", "train", "state_dict", "parameters", "named_parameters", "modules")
_NOTE = "loading runs whatever code the file holds, as it used to"
_ADVICE = "save a state dict, or if you trust the file use `migrate --trust-checkpoints` or `weights_only=False`"


@rule(ast.Call, named=["load"], split_from="api-no-equivalent")
@unless_chosen_by_version
def api_checkpoint(call: ast.Call, context: Context) -> Finding | None:
    """Since PyTorch 2.6, `torch.load` refuses a file with anything but tensors and plain values in it.

    Where the classes in the file are known, from the `torch.save` beside it or from `migrate --run`, just those are
    allowed. `weights_only=False` runs whatever code a file holds. It is written only for a file that the same program
    saves, or under `migrate --trust-checkpoints`. The same holds for `allow_pickle=True`, where a run sees
    `np.load` refuse.

    Before:
        def restored(x: torch.Tensor):
            import argparse, io
            file = io.BytesIO()
            torch.save({"options": argparse.Namespace(rate=2), "x": x}, file)
            file.seek(0)
            saved = torch.load(file)
            return saved["x"] * saved["options"].rate
    After (safe):
        def restored(x: torch.Tensor):
            import argparse, io
            file = io.BytesIO()
            torch.save({"options": argparse.Namespace(rate=2), "x": x}, file)
            file.seek(0)
            with torch.serialization.safe_globals([argparse.Namespace]):
                saved = torch.load(file)
            return saved["x"] * saved["options"].rate

    Reports:
        def restore(path: str):
            model = torch.load(path)
            model.eval()

    Leaves alone:
        def restore(model: nn.Module, path: str):
            model.load_state_dict(torch.load(path))
    """
    if context.resolve(call.func) == "numpy.load":
        return _array_of_objects(call, context)
    if context.resolve(call.func) not in ("torch.load", "torch.serialization.load"):
        return None
    if not context.targets(2, 6):  # until then, it loads anything
        return None
    if keyword(call, "weights_only") or keyword(call, "pickle_module") or len(call.args) > 2:
        return None
    allowed = _allowed_around(call)
    if sighting := context.seen(call, Drift.PICKLED_CHECKPOINT):
        missing = [each for each in sighting.classes if each.rpartition(".")[2] not in allowed]
        if sighting.classes and not missing:
            return None
        # Which layers a pickled model has depends on the program's options, so one run does not show them all.
        is_model = any(each.startswith("torch.nn.modules.") for each in missing)
        return _refused(call, () if is_model and sighting.is_trusted else missing, sighting.is_trusted, context)
    if allowed or any(each.arg is None for each in call.keywords) or context.project_has("add_safe_globals"):
        return None
    return _by_source(call, context)


def _array_of_objects(call: ast.Call, context: Context) -> Finding | None:
    sighting = context.seen(call, Drift.PICKLED_CHECKPOINT)
    if sighting is None or keyword(call, "allow_pickle"):
        return None
    message = "`np.load` now refuses this file, which holds pickled objects"
    if not sighting.is_trusted:
        advice = "if you trust it, use `migrate --trust-checkpoints` or `allow_pickle=True`"
        return Finding(f"{message}; {advice}", Severity.CRASH)
    fix = Fix([with_argument(call, "allow_pickle=True")], FixClass.REPAIR, _NOTE, restores=Drift.PICKLED_CHECKPOINT)
    return Finding(message, Severity.CRASH, fix)


def _by_source(call: ast.Call, context: Context) -> Finding | None:
    readers = context.readers(call) or [call]
    if all((taker := call_taking(each)) and last_name(taker[0].func) == "load_state_dict" for each in readers):
        return None
    saves, is_own = saves_for(call, context)
    contents = contents_of(saves, context)
    if contents.has_opaque or any(map(_is_used_as_model, readers)):
        return _refused(call, (), is_own, context)
    if contents.classes:
        return _refused(call, sorted(contents.classes), is_own, context)
    if is_own and not contents.has_unknown:
        return None
    return Finding(f"`torch.load` now refuses a file with anything but tensors and plain values in it; {_ADVICE}")


def _is_used_as_model(reader: ast.expr) -> bool:
    return (method_call(reader) or ("",))[0] in _MODULE_METHODS or getattr(parent(reader), "func", None) is reader


def _allowed_around(call: ast.Call) -> set[str | None]:
    items = (item.context_expr for above in ancestors(call) if isinstance(above, ast.With) for item in above.items)
    allowing = (each for each in items if isinstance(each, ast.Call) and last_name(each.func) == "safe_globals")
    return {last_name(part) for each in allowing for part in ast.walk(each)}


def _refused(call: ast.Call, classes: Collection[str], is_trusted: bool, context: Context) -> Finding:
    held = ", ".join(f"`{each}`" for each in classes) or "a pickled model, or other objects"
    message = f"`torch.load` now refuses this file, which holds {held}"
    statement = statement_of(call)
    is_simple = isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.Return)
    if classes and is_simple and all(_can_be_named(each, call, context) for each in classes):
        template = f"with torch.serialization.safe_globals([{', '.join(map(_spelled, classes))}]):\n    $statement"
        packages = (each.rpartition(".")[0] for each in classes)
        modules = [
            each for each in packages if each.partition(".")[0] not in ("", "torch", "numpy", "__main__", "builtins")
        ]
        change = replace(statement, template, statement=[statement])
        return Finding(message, Severity.CRASH, Fix([change], modules=modules, restores=Drift.PICKLED_CHECKPOINT))
    if not is_trusted:
        return Finding(f"{message}; {_ADVICE}", Severity.CRASH)
    fix = Fix([with_argument(call, "weights_only=False")], FixClass.REPAIR, _NOTE, restores=Drift.PICKLED_CHECKPOINT)
    return Finding(message, Severity.CRASH, fix)


def _can_be_named(name: str, place: ast.AST, context: Context) -> bool:
    """Not so for a class of another script, or of a module such as `model` whose name a variable has taken."""
    root, is_dotted, _ = name.removeprefix("__main__.").partition(".")
    bindings = context.bindings_at(root, place)
    return all(isinstance(each, ast.alias) for each in bindings) if is_dotted else bool(bindings)


def _spelled(name: str) -> str:
    if name.startswith("numpy.core."):  # a file from NumPy 1 knows it by a name that it no longer has
        return f'({name.replace(".core.", "._core.")}, "{name}")'
    return name.removeprefix("__main__.").removeprefix("builtins.")
