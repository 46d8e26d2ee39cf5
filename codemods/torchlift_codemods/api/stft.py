import ast

from torchlift.api import (
    Context,
    Finding,
    Fix,
    FixClass,
    Severity,
    is_unpacking,
    keyword,
    last_name,
    literal,
    replace,
    rule,
    vocabulary,
)
from torchlift_codemods._origins import origins, stopped_with
from torchlift_codemods._shared import all_arguments
from torchlift_codemods.api._calls import is_tensor_method
from torchlift_codemods.api._fallbacks import unless_guarded

_KEEPS_PAIRS = vocabulary.words(
    "permute transpose contiguous view reshape squeeze unsqueeze clone detach to cpu cuda float double"
)
#: Until 0.4.1, the function took these.
_FIRST_KEYWORDS = ("frame_length", "hop", "fft_size", "pad_end")


@rule(ast.Call, named=["stft", "istft"])
@unless_guarded
def api_stft(call: ast.Call, context: Context) -> Finding | None:
    """`stft` gave, and `istft` took, real and imaginary parts in a last dimension of two. Both are complex now.

    The pairs are kept, since the code between the two counts on that dimension.

    Before:
        def quieter(x: torch.Tensor):
            spectrum = torch.stft(x.float().flatten().repeat(16), 8)
            return torch.istft(spectrum * 0.5, 8)
    After (safe):
        def quieter(x: torch.Tensor):
            spectrum = torch.view_as_real(torch.stft(x.float().flatten().repeat(16), 8, return_complex=True))
            return torch.istft(torch.view_as_complex((spectrum * 0.5).contiguous()), 8)

    Leaves alone:
        def quieter(x: torch.Tensor):
            return torch.istft(torch.stft(x, 8, return_complex=True) * 0.5, 8)
    """
    name, operand = _transform(call, context)
    if operand is None:
        return None
    return _inverse(call, operand, context) if name == "istft" else _forward(call, operand, context)


def _transform(call: ast.Call, context: Context) -> tuple[str, ast.expr | None]:
    """Which of the two it is, and its input."""
    package, _, name = (context.resolve(call.func) or "").rpartition(".")
    if package in ("torch", "torch.functional") and name in ("stft", "istft"):
        return name, call.args[0] if call.args else keyword(call, "input")
    if not name and isinstance(call.func, ast.Attribute) and call.func.attr in ("stft", "istft"):
        if is_tensor_method(call.func, context) or stopped_with(call, "stft requires", context):
            return call.func.attr, call.func.value
    return "", None


def _forward(call: ast.Call, signal: ast.expr, context: Context) -> Finding | None:
    if not _gives_pairs(call, signal, context):
        return None
    if any(keyword(call, each) for each in _FIRST_KEYWORDS):
        return Finding("`stft` has had other parameters, and frames otherwise, since PyTorch 0.4.1", Severity.CRASH)
    given = [each for each in all_arguments(call) if getattr(each, "arg", "") != "return_complex"]
    changes = [replace(call, "torch.view_as_real($f($given, return_complex=True))", f=call.func, given=given)]
    if keyword(call, "return_complex"):
        return Finding("`return_complex=False` is deprecated", fix=Fix(changes))
    is_real = context.value(signal).is_floating or stopped_with(call, "return_complex", context)
    fix = Fix(changes) if is_real else Fix(changes, FixClass.REPAIR, "takes the signal to be real, as it had to be")
    return Finding("`stft` no longer gives pairs of real numbers, and raises on a real signal", Severity.CRASH, fix)


def _gives_pairs(call: ast.Call, signal: ast.expr, context: Context) -> bool:
    if stated := keyword(call, "return_complex"):
        return literal(stated) is False
    if stopped_with(call, "return_complex", context):
        return True
    return len(call.args) < 9 and not is_unpacking(call) and not _looks_complex(signal, context)


def _inverse(call: ast.Call, spectrum: ast.expr, context: Context) -> Finding | None:
    message = "`istft` no longer takes pairs of real numbers"
    if "view_as_complex" in ast.unparse(spectrum):
        return None
    if stopped_with(call, "complex-valued", context) or _holds_pairs(spectrum, context):
        change = replace(spectrum, "torch.view_as_complex($x.contiguous())", x=spectrum)
        return Finding(message, Severity.CRASH, Fix([change]))
    is_old = (context.from_torch or (9,)) < (1, 7) or not context.project_has("(?<!return_)(?<!as_)complex|polar")
    has_pairs = context.project_has(r"view_as_real\(.*stft\(|(?s:\.stft\((?!.*return_complex))")
    if not (is_old and has_pairs and isinstance(spectrum, ast.Name)) or _looks_complex(spectrum, context):
        return None
    either = replace(spectrum, "$x if $x.is_complex() else torch.view_as_complex($x.contiguous())", x=spectrum)
    return Finding(message, Severity.CRASH, Fix([either]))


def _looks_complex(node: ast.expr, context: Context) -> bool:
    parts = [part for each in origins(node, context) for part in ast.walk(each)]
    words = [getattr(each, "arg", None) or last_name(each) or "" for each in parts]
    is_named = any("complex" in each or each in ("polar", "cfloat", "cdouble", "fft", "ifft") for each in words)
    return is_named or any(isinstance(literal(each), complex) for each in parts)


def _holds_pairs(node: ast.expr, context: Context, depth: int = 6) -> bool:
    made = origins(node, context) if depth else []
    return bool(made) and all(_makes_pairs(each, context, depth - 1) for each in made)


def _makes_pairs(node: ast.expr, context: Context, depth: int) -> bool:
    if isinstance(node, ast.BinOp):
        sides = (node.left, node.right)
        is_imaginary = any(isinstance(literal(each), complex) for each in ast.walk(node))
        return not is_imaginary and any(_holds_pairs(each, context, depth) for each in sides)
    if not isinstance(node, ast.Call):
        return False
    name, signal = _transform(node, context)
    if name == "stft" and signal is not None:
        return _gives_pairs(node, signal, context)
    if isinstance(node.func, ast.Attribute) and node.func.attr in _KEEPS_PAIRS and not context.resolve(node.func):
        return "complex" not in ast.unparse(ast.Tuple(node.args)) and _holds_pairs(node.func.value, context, depth)
    if context.resolve(node.func) == "torch.stack" and (given := context.bind(node, "tensors", "dim")):
        parts = getattr(given.get("tensors"), "elts", ())
        is_last = literal(given.get("dim")) in (-1, 3)
        return len(parts) == 2 and is_last and not any(_is_from_complex(each, context) for each in parts)
    return context.resolve(node.func) == "torch.view_as_real"


def _is_from_complex(part: ast.expr, context: Context) -> bool:
    return _looks_complex(part, context) and not isinstance(part, ast.BinOp | ast.Subscript)
