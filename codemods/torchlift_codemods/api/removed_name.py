import ast

from torchlift.api import Certainty, Context, Finding, Fix, FixClass, Kind, Severity, literal, parent, replace, rule
from torchlift_codemods._origins import stopped_with
from torchlift_codemods.api._fallbacks import is_guarded
from torchlift_codemods.api._owners import library_classes
from torchlift_codemods.api._removed import owners, removals, removed_part
from torchlift_codemods.api._renames import REMOVED
from torchlift_codemods.api._successors import RENAMED_MEMBERS, farewell, successor
from torchlift_codemods.api._weights import NOTE, url_of

#: Calls of these have rules of their own.
_CALLS_ELSEWHERE = ("gesv", "gels", "potrf", "potrs", "trtrs", "rfft", "irfft", "fft", "ifft", "masked_copy_")
_KINDS = {"torch.Tensor": Kind.TENSOR, "numpy.ndarray": Kind.ARRAY}


@rule(ast.Attribute, named=owners())
def api_removed_name(node: ast.Attribute, context: Context) -> Finding | None:
    """A function, class or method that an older torch, torchvision, NumPy or Python had, and today's lacks.

    The names come from [a table](removed-names.md) that is mined from real versions. Code that expects the error, or
    asks for the version, is left alone.

    Before:
        def offsets(x: torch.Tensor):
            return x * np.math.factorial(3) + sum(torch._utils._accumulate([1, 2]))
    After (safe):
        def offsets(x: torch.Tensor):
            return x * math.factorial(3) + sum(itertools.accumulate([1, 2]))

    Reports:
        def inverse(factor: torch.Tensor):
            return factor.potri()
    """
    if node.attr not in owners() or not isinstance(node.ctx, ast.Load):
        return None
    if node.attr in _CALLS_ELSEWHERE and getattr(parent(node), "func", None) is node:
        return None
    name = context.resolve(node)
    finding = _in_module(node, name, context) if name else _on_object(node, context)
    if finding is None or context.seen(node):
        return finding
    # The project may put the name back itself.
    return None if is_guarded(node, context) or context.project_has(rf"\.{node.attr} *=[^=]") else finding


def _in_module(node: ast.Attribute, name: str, context: Context) -> Finding | None:
    if name not in removals() or name in REMOVED or removed_part(name.rpartition(".")[0]):
        return None
    # The whole of `torchvision.models.utils.load_state_dict_from_url` has a successor, where its module has none.
    above = parent(node)
    while isinstance(above, ast.Attribute) and not successor(name) and name not in REMOVED:
        node, name, above = above, f"{name}.{above.attr}", parent(above)
    if name in REMOVED:
        return None
    message = farewell(name, context.source(node))
    if new := successor(name):
        is_loaded = not new.startswith("torch") or (new.startswith("torch.") and new.count(".") < 3)
        modules = [] if is_loaded else [new.rpartition(".")[0]]
        return Finding(message, Severity.CRASH, Fix([replace(node, new)], modules=modules), at=node)
    if name == "inspect.getargspec" and isinstance(above, ast.Call) and _reads_common_fields(above, context):
        return Finding(message, Severity.CRASH, Fix([replace(node, "inspect.getfullargspec")]))
    if isinstance(above, ast.Subscript) and isinstance(above.ctx, ast.Load) and (url := url_of(name, "$model")):
        fix = Fix([replace(above, url, model=above.slice)], FixClass.REPAIR, NOTE, modules=["torchvision.models"])
        return Finding(message, Severity.CRASH, fix, at=node)
    return Finding(message, Severity.CRASH, at=node)


def _reads_common_fields(call: ast.Call, context: Context) -> bool:
    """The full specification has more fields, and another name for `keywords`."""
    uses = [parent(each) for each in context.readers(call) or [call]]
    fields = (literal(each.slice) if isinstance(each, ast.Subscript) else getattr(each, "attr", None) for each in uses)
    return all(each in ("args", "varargs", "defaults", 0, 1, 2, 3) for each in fields)


def _on_object(node: ast.Attribute, context: Context) -> Finding | None:
    owner = next((each for each in owners()[node.attr] if _is_instance(node, each, context)), None)
    if owner is None:
        return None
    name = f"{owner}.{node.attr}"
    fix = Fix([replace(node, f"$x.{RENAMED_MEMBERS[name]}", x=node.value)]) if name in RENAMED_MEMBERS else None
    return Finding(farewell(name, node.attr), Severity.CRASH, fix)


def _is_instance(node: ast.Attribute, owner: str, context: Context) -> bool:
    short = owner.rpartition(".")[2]
    is_module = short.islower() and owner not in ("numpy.ndarray", "array.array")
    if is_module or short.endswith("DataLoaderIter"):  # `api-next` has the latter
        return False
    if stopped_with(node, f"{short}' object has no attribute", context):
        return True
    if owner in _KINDS:
        value = context.value(node.value)
        return value.only(_KINDS[owner]) and value.certainty > Certainty.ASSUMED
    return context.project_has(short) and owner in library_classes(node.value, node.attr, context)
