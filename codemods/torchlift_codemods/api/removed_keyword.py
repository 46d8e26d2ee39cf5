import ast
import re

from torchlift.api import Context, Finding, Fix, Kind, Severity, code, last_name, parent, replace, rule
from torchlift_codemods.api._fallbacks import is_guarded
from torchlift_codemods.api._owners import constructed, is_super, library_classes
from torchlift_codemods.api._removed import owners, removals, removed_keywords
from torchlift_codemods.api._successors import KEYWORD_ADVICE, RENAMED_KEYWORDS

#: These hand their keywords on.
_PASSES_TO = {"torchvision.utils.save_image": "torchvision.utils.make_grid"}
_KINDS = {"torch.Tensor": Kind.TENSOR, "torch.nn.Module": Kind.MODULE, "numpy.ndarray": Kind.ARRAY}
#: Nothing but a tensor or a module has these.
_TELLING = ("backward(retain_variables)", "cuda(device_id)")
#: Calls of these have rules of their own.
_ELSEWHERE = re.compile(r"(lr_scheduler\.\w+\(verbose|^torch\.(Tensor\.)?(eig|symeig|solve|lstsq|matrix_rank)\(\w+)\)")


@rule(ast.Call)
def api_removed_keyword(call: ast.Call, context: Context) -> Finding | None:
    """A keyword that an older torch, torchvision, NumPy or Python took, and today's refuses.

    They come from [a table](removed-names.md) that is mined from real versions. Those that were only renamed have a
    fix, such as `make_grid(range=)`, `fillcolor=` and `retain_variables=`.

    Before:
        def middle(x: torch.Tensor):
            return x.narrow(0, start_index=0, length=1)
    After (safe):
        def middle(x: torch.Tensor):
            return x.narrow(0, start=0, length=1)

    Reports:
        def pairs(x: torch.Tensor, y: torch.Tensor):
            return torch.utils.data.TensorDataset(data_tensor=x, target_tensor=y)
    """
    suspects = call.keywords and [each for each in call.keywords if each.arg in removed_keywords()]
    if not suspects:
        return None
    gone = {each: entry for each in suspects if (entry := _entry(call, str(each.arg), context))}
    if not gone or (is_guarded(call, context) and not context.seen(call)):
        return None
    new = {each: RENAMED_KEYWORDS.get(entry.rpartition(".")[2]) for each, entry in gone.items()}
    given = next((each for each in gone if new[each] is None), next(iter(gone)))
    message = f"`{context.source(call.func)}` no longer takes `{given.arg}`"
    if new[given] is None or any(each.arg in new.values() for each in call.keywords if each.arg):
        advice = KEYWORD_ADVICE.get(gone[given].rpartition(".")[2], "no successor is known")
        advice = f"it is `{new[given]}` now" if new[given] else advice
        return Finding(f"{message}, though {removals()[gone[given]].last_seen} did; {advice}", Severity.CRASH)
    changes = [replace(each, code(f"{new[each]}=$value", value=each.value)) for each in gone]
    return Finding(f"{message}; it is `{new[given]}` now", Severity.CRASH, Fix(changes))


def _entry(call: ast.Call, keyword: str, context: Context) -> str | None:
    """The table's entry for this keyword of what is called."""
    entries = (f"{_PASSES_TO.get(each, each)}({keyword})" for each in sorted(_called(call, keyword, context)))
    return next((each for each in entries if each in removals() and not _ELSEWHERE.search(each)), None)


def _called(call: ast.Call, keyword: str, context: Context) -> set[str]:
    function = call.func
    if name := context.resolve(function):
        return {name.removesuffix(".__init__")}
    if not isinstance(function, ast.Attribute) or context.project_class(function):
        return constructed(call, "__init__", context)
    if function.attr == "__init__":
        return library_classes(function.value, "__init__", context) if is_super(function.value) else set()
    method = f"{last_name(function)}({keyword})"
    return {
        f"{each}.{function.attr}" for each in owners().get(method, ()) if _is_method(function, each, method, context)
    }


def _is_method(function: ast.Attribute, owner: str, method: str, context: Context) -> bool:
    if owner not in _KINDS:
        return owner in library_classes(function.value, function.attr, context)
    if context.project_has(rf"def {function.attr}\(.*\b{method.partition('(')[2][:-1]}\b"):
        return False
    value, sighting = context.value(function.value), context.seen(parent(function) or function)
    is_telling = method in _TELLING or (sighting is not None and sighting.error.startswith("TypeError"))
    return value.probably(_KINDS[owner]) or (is_telling and value.may_be(Kind.UNKNOWN))
