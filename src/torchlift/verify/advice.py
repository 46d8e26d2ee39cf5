"""What the user can supply so that a function runs."""

from __future__ import annotations

from torchlift.verify.recording import EXAMPLES_FILE

_BY_CAUSE = {
    "is not installed": "install that package, or name an environment that has it with --python",
    "seconds": f"raise --timeout, or give it small inputs in {EXAMPLES_FILE}",
    "still raises": "mend that first; --old-python can then compare it with what it used to compute",
    "original gives another result": "seed the generator that it uses",
}


def advice(cause: str, is_top_level: bool, is_in_notebook: bool) -> str:
    known = next((text for sign, text in _BY_CAUSE.items() if sign in cause), None)
    if known is not None:
        return known
    if is_in_notebook:
        return "run the cell yourself, since calls in a notebook cannot be recorded"
    if is_top_level:
        return "--run with the script's own command would show what its variables hold"
    return f"give it real inputs with --run, or call it in {EXAMPLES_FILE}"
