"""Reads Dynamo's message about a graph break. Dynamo gives its reasons only as text, and they end here."""

from __future__ import annotations

import os
import re

from ..protocol.failures import Place
from ..protocol.replies import Break, BreakKind

#: The first that matches counts.
_KINDS = [
    (r"Data-dependent (branching|assertion)|Could not guard on data-dependent", BreakKind.BRANCH),
    (r"extract specialized integer|Tensor\.item\(\)|Tensor\.tolist\(\)|Data dependent operator", BreakKind.VALUE_READ),
    (r"Dynamic shape operator|[Dd]ynamic output shape", BreakKind.DYNAMIC_SHAPE),
    (r"RNN, GRU, or LSTM", BreakKind.RECURRENT_LAYER),
    (r"pack_padded_sequence|pack_sequence", BreakKind.PACKED_SEQUENCE),
    (r"Random\.\w+|numpy\.random|np\.random", BreakKind.PYTHON_RANDOM),
    (
        r"builtin `print`|builtin operator `print`|logging\.Logger|_warnings\.warn|reorder a debugging",
        BreakKind.LOGGING,
    ),
    (r"numpy function|ndarray", BreakKind.NUMPY),
    (r"requires_grad", BreakKind.REQUIRES_GRAD),
    (r"nn\.Parameter\(\)", BreakKind.NEW_PARAMETER),
    (r"backwards? hooks", BreakKind.BACKWARD_HOOKS),
]
_NO_FAKE_KERNEL = r"unsupported operator: (\w+)\.(\w+)|(\w+)(?:::|\.)(\w+).{0,60}(?:fake impl|[Mm]eta kernel)"


def read_break(message: str, project: str) -> Break:
    lines = [line.strip() for line in message.split("\n") if line.strip()]
    explained = next((index for index, line in enumerate(lines) if line.startswith("Explanation:")), 1)
    start = max(explained - 1, 0)
    headline = re.sub(r"^(Graph Break Reason|Reason|\w*Unsupported|UserError): *", "", lines[start])[:160]
    explanation = " ".join(lines[start : explained + 1])
    operator = _custom_operator(message)
    kinds = (kind for pattern, kind in _KINDS if re.search(pattern, explanation))
    kind = BreakKind.NO_FAKE_KERNEL if operator else next(kinds, BreakKind.OTHER)
    return Break(kind, _place(message, project), headline, explanation, operator)


def _custom_operator(message: str) -> str:
    found = re.search(_NO_FAKE_KERNEL, message)
    name = "::".join(filter(None, found.groups())) if found else ""
    return "" if name.startswith("aten") else name


def _place(message: str, project: str) -> Place | None:
    root = re.escape(project + os.sep)
    places = re.findall(rf'File "{root}([^"]+)", line (\d+)', message)
    places = places or re.findall(rf"{root}([^\s:]+):(\d+)", message)[:1]
    return Place(places[-1][0].replace(os.sep, "/"), int(places[-1][1])) if places else None
