"""Dynamo's reasons for a graph break, in plain words and with what a person can do."""

from __future__ import annotations

import re

#: A pattern in Dynamo's message, the cause, and the advice. The first that matches counts.
_CAUSES = [
    (
        r"Data-dependent (branching|assertion)|Could not guard on data-dependent",
        "a branch depends on a tensor's value",
        "compute both arms and pick with torch.where, or use torch.cond",
    ),
    (
        r"extract specialized integer|Tensor\.item\(\)|Tensor\.tolist\(\)|Data dependent operator",
        "a tensor's value is read into Python",
        "keep it a tensor, or read it outside the compiled function",
    ),
    (
        r"Dynamic shape operator|[Dd]ynamic output shape",
        "the shape of a result depends on a tensor's values",
        "mask with torch.where in place of selecting, or compile with fullgraph=True",
    ),
    (
        r"RNN, GRU, or LSTM",
        "recurrent layers are not compiled by default",
        "set torch._dynamo.config.allow_rnn, or leave this layer to cuDNN",
    ),
    (
        r"pack_padded_sequence|pack_sequence",
        "packed sequences have shapes that depend on their lengths",
        "run on the padded batch and mask the result, or compile the code around it",
    ),
    (
        r"Random\.\w+|numpy\.random|np\.random",
        "Python's and NumPy's random numbers cannot be traced",
        "draw from torch, or pass the number in",
    ),
    (
        r"builtin `print`|builtin operator `print`|logging\.Logger|_warnings\.warn|reorder a debugging",
        "printing and logging cannot be traced",
        "put it under `if not torch.compiler.is_compiling():`",
    ),
    (r"numpy function|ndarray", "this NumPy call has no traced form", "use torch's or math's counterpart"),
    (
        r"requires_grad",
        "a tensor is made to require a gradient inside the graph",
        "make that tensor outside the compiled function",
    ),
    (r"nn\.Parameter\(\)", "a parameter is created during the call", "build the layer in __init__"),
    (r"backwards? hooks", "a module has backward hooks", "use tensor hooks, or turn on compiled autograd"),
]
_ANYTHING_ELSE = "move it out of the compiled function, or mark its function with @torch.compiler.disable"


def explain_break(message: str) -> tuple[str | None, str]:
    """The cause, where it is one that is known, and the advice."""
    known = ((cause, advice) for pattern, cause, advice in _CAUSES if re.search(pattern, message))
    return next(known, (None, _ANYTHING_ELSE))
