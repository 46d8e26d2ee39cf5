import ast

from torchlift.api import Change, Code, Context, Finding, Fix, Severity, code, literal, replace, rule
from torchlift_codemods.api._calls import is_set
from torchlift_codemods.api._fallbacks import unless_chosen_by_version

_PARAMETERS = ("input", "signal_ndim", "normalized", "onesided", "signal_sizes")


@rule(ast.Call, named=["rfft", "irfft", "fft", "ifft"])
@unless_chosen_by_version
def api_fft(call: ast.Call, context: Context) -> Finding | None:
    """The old Fourier transforms were removed. They kept real and imaginary parts in a last dimension of two.

    Before:
        def filtered(x: torch.Tensor):
            spectrum = torch.rfft(x, 2, normalized=True)
            return torch.irfft(spectrum / 2, 2, True, signal_sizes=x.shape[-2:])
    After (safe):
        def filtered(x: torch.Tensor):
            spectrum = torch.view_as_real(torch.fft.rfft2(x, norm="ortho"))
            return torch.fft.irfft2(torch.view_as_complex((spectrum / 2).contiguous()), s=x.shape[-2:], norm="ortho")
    """
    name = (context.resolve(call.func) or "").removeprefix("torch.")
    if name not in ("rfft", "irfft", "fft", "ifft"):
        return None
    message = f"`torch.{name}` was removed; use `torch.fft`, with `view_as_real` and `view_as_complex`"
    given = context.bind(call, *_PARAMETERS[: 3 if name in ("fft", "ifft") else 5]) or {}
    count, is_one_sided = literal(given.get("signal_ndim")), is_set(given.get("onesided"), True)
    if count not in (1, 2, 3) or is_one_sided is None or "input" not in given:
        return Finding(message, Severity.CRASH)
    normalised = is_set(given.get("normalized"), False)
    options = [code("dim=(-3, -2, -1)")] if count == 3 else []
    if normalised is not False:
        options.append(code('norm="ortho"' if normalised else 'norm="ortho" if $normalized else None', **given))
    function = f"torch.fft.{'fft' if name == 'rfft' and not is_one_sided else name}{['', '2', 'n'][count - 1]}"
    x: ast.expr | Code = given["input"]
    if name == "rfft":
        change = replace(call, f"torch.view_as_real({function}($x, $options))", x=x, options=options)
        return Finding(message, Severity.CRASH, Fix([change]))
    template = f"{function}(torch.view_as_complex($x.contiguous()), $options)"
    setup: list[Change] = []
    if name == "irfft" and "signal_sizes" in given and is_one_sided:
        options.insert(0, code("n=$signal_sizes[-1]" if count == 1 else "s=$signal_sizes", **given))
    elif name == "irfft":
        named = context.named(given["input"], "spectrum", "pairs")
        if named is None:
            return Finding(message, Severity.CRASH)
        x, setup = named
        # Without sizes the old function took the signal's length to be odd.
        last = "2 * $x.size(-2) - 1" if is_one_sided else "$x.size(-2)"
        sizes = "".join(f"$x.size({dim}), " for dim in range(-count - 1, -2)) + last
        options.insert(0, code(f"n={last}" if count == 1 else f"s=({sizes})", x=x))
    change = replace(call, template if name == "irfft" else f"torch.view_as_real({template})", x=x, options=options)
    return Finding(message, Severity.CRASH, Fix([*setup, change]))
