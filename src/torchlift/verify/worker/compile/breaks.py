"""Reads Dynamo's log of graph breaks and recompilations. It gives its reasons only as text, and they end here."""

from __future__ import annotations

import logging
import os
import re
from typing import Callable

import torch

from ..protocol.failures import Place
from ..protocol.replies import Break, BreakKind, Recompile, RecompileKind

#: The first that matches counts. Dynamo reworded most of them in torch 2.7, and both wordings are here.
_KINDS = [
    (r"compiler\.disable", BreakKind.FENCE),
    (
        r"Data-dependent (branching|assertion)|Could not guard on data-dependent|Dynamic control flow|dependent jump",
        BreakKind.BRANCH,
    ),
    (r"extract specialized integer|Tensor\.(item|tolist)\b|[Dd]ata dependent operator", BreakKind.VALUE_READ),
    (r"[Dd]ynamic shape operator|[Dd]ynamic output shape", BreakKind.DYNAMIC_SHAPE),
    (r"RNN, GRU, (or )?LSTM", BreakKind.RECURRENT_LAYER),
    (r"pack_padded_sequence|pack_sequence", BreakKind.PACKED_SEQUENCE),
    (r"Random\.\w+|numpy\.random|np\.random", BreakKind.PYTHON_RANDOM),
    (
        r"builtin `print`|builtin operator `print`|logging\.Logger|builtin `_warnings\.warn|reorder a debugging",
        BreakKind.LOGGING,
    ),
    (r"BuiltinVariable\(print\)|Logger not supported|unsupported builtin _warnings", BreakKind.LOGGING),
    (r"numpy function|ndarray", BreakKind.NUMPY),
    (r"requires_grad", BreakKind.REQUIRES_GRAD),
    (r"nn\.Parameter\(\)", BreakKind.NEW_PARAMETER),
    (r"backwards? hooks", BreakKind.BACKWARD_HOOKS),
    (r"set_data|tensor data attribute", BreakKind.DATA_ASSIGNED),
    (r"Backend compiler exception", BreakKind.BACKEND),
    (r"marked as skipped|unsupported builtin|in skip_?files", BreakKind.FOREIGN_CALL),
    (r"Missing tp_iternext", BreakKind.FOREIGN_ITEMS),
    (r"Observed exception|constant fold exception", BreakKind.RAISES_IN_TRACING),
    (r"sparse Tensor", BreakKind.SPARSE),
]
#: In a library's own code, these are its business, which the user cannot edit.
_NOT_THE_USERS = (BreakKind.LOGGING, BreakKind.OTHER, BreakKind.FOREIGN_ITEMS, BreakKind.RAISES_IN_TRACING)
_NO_FAKE_KERNEL = r"unsupported operator: (\w+)\.(\w+)|(\w+)(?:::|\.)(\w+).{0,60}(?:fake impl|[Mm]eta kernel)"
#: Lines that come before the reason itself.
_PREAMBLE = re.compile(r"Graph break .*in user code|Graph Break Reason: (Encountered graph break|Failed to handle)")
_GUARDS = [
    (r"tensor '(.+)' (?:size|stride|rank) mismatch|(\w[\w.\[\]']*)\.size\(\)", RecompileKind.SIZE),
    (r"tensor '(.+)' requires_grad mismatch", RecompileKind.GRADIENT),
    (r"^([^\s(]+\.\w+) == -?[\d.]+", RecompileKind.ATTRIBUTE),
    (r"^([^\s(]+) == -?[\d.]+", RecompileKind.VALUE),
]


class DynamoLog(logging.Handler):
    """While it is entered. Dynamo's counters miss some breaks; its log has them all."""

    def __init__(self, project: str, listener: Callable[[Break | Recompile], None]) -> None:
        super().__init__()
        self.project, self.listener = project, listener

    def __enter__(self) -> None:
        torch._logging.set_logs(graph_breaks=True, recompiles=True)
        logging.getLogger("torch._dynamo").addHandler(self)

    def __exit__(self, *_: object) -> None:
        logging.getLogger("torch._dynamo").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.endswith("__recompiles"):
            self.listener(read_recompile(record.getMessage(), self.project))
        elif record.name.endswith("__graph_breaks") and "WON'T CONVERT" not in record.getMessage():  # told already
            found = read_break(record.getMessage(), self.project)
            if found.place or "due to duplicate" not in record.getMessage():  # a repeat has no traceback
                self.listener(found)


def read_break(message: str, project: str) -> Break:
    lines = [line.strip() for line in message.split("\n") if line.strip() and not _PREAMBLE.match(line)]
    own = next((index for index, line in enumerate(lines) if line.startswith("*** While")), len(lines))
    explained = next((index for index, line in enumerate(lines[:own]) if line.startswith("Explanation:")), 1)
    start = max(explained - 1, 0)
    headline = re.sub(r"^(Graph Break Reason|Graph break|Reason|\w*Unsupported|UserError): *", "", lines[start])
    headline = re.sub(r" from user code at:$", "", headline)
    headline = headline.replace(project + os.sep, "")[:160]
    explanation = " ".join(lines[start : explained + 1])
    operator = _custom_operator(message)
    kinds = (kind for pattern, kind in _KINDS if re.search(pattern, explanation))
    kind = BreakKind.NO_FAKE_KERNEL if operator else next(kinds, BreakKind.OTHER)
    at = re.search(r"in user code at (.+):\d+", message)
    if at and not at.group(1).startswith(project + os.sep) and kind in _NOT_THE_USERS:
        kind = BreakKind.FOREIGN_CALL
    return Break(kind, _place(message, project), headline, explanation, operator, "Skipping the function" in message)


def read_recompile(message: str, project: str) -> Recompile:
    first, *rest = message.split("\n")
    guard = next((line.split(": ", 1)[-1] for line in rest if line.lstrip().startswith("- ")), "")
    guard = guard or first.partition("guard failure: ")[2].rstrip("\"')")  # torch 2.1 has it all on one line
    test = guard.split("  # ")[0].strip()
    place = _guarded_line(guard, project) or _place(first, project)
    if "duck sizing" in guard:
        return Recompile(RecompileKind.EQUAL_SIZES, place, test[:160])
    for pattern, kind in _GUARDS:
        found = re.search(pattern, test)
        if found:
            subject = next(filter(None, found.groups()))
            subject = re.sub(r"\._(?:modules|buffers|parameters)\['(\w+)'\]", r".\1", subject)
            subject = re.sub(r"^[GL]\['(\w+)'\]", r"\1", subject)
            # What a graph break left on Python's stack has no name.
            return Recompile(kind, place, "" if subject.startswith("___stack") else subject)
    return Recompile(RecompileKind.OTHER, place, test[:160])


def _guarded_line(guard: str, project: str) -> Place | None:
    """Dynamo cuts the start off this path."""
    found = re.search(r"# (\S+\.(?:py|ipynb)):(\d+) in ", guard)
    parts = found.group(1).split(os.sep) if found else []
    names = ("/".join(parts[start:]) for start in range(len(parts)))
    name = next((each for each in names if each[:1] != "/" and os.path.isfile(os.path.join(project, each))), None)
    return Place(name, int(found.group(2))) if found and name and os.path.basename(project) in parts else None


def _custom_operator(message: str) -> str:
    found = re.search(_NO_FAKE_KERNEL, message)
    name = "::".join(filter(None, found.groups())) if found else ""
    return "" if name.startswith("aten") else name


def _place(message: str, project: str) -> Place | None:
    root = re.escape(project + os.sep)
    places = re.findall(rf'File "{root}([^"]+)", line (\d+)', message)
    places = places or re.findall(rf"{root}([^\s:]+):(\d+)", message)[:1]
    return Place(places[-1][0].replace(os.sep, "/"), int(places[-1][1])) if places else None
