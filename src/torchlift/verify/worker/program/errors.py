"""Reports the exception that ends a process or a thread. A parent often exits with 0 all the same."""

from __future__ import annotations

import functools
import multiprocessing.process
import re
import sys
import threading
from typing import Any, Callable

from ..protocol.programs import Lack, Raised, Spot
from .journal import Journal

_LONG = 120


def install(journal: Journal) -> None:
    show = sys.excepthook

    def on_exception(kind: Any, error: BaseException, trace: Any) -> None:
        report(error, journal)
        show(kind, error, trace)

    def reporting(start: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(start)
        def started(worker: Any, *arguments: Any, **options: Any) -> Any:
            worker.run = functools.partial(_run, worker.run, journal)
            return start(worker, *arguments, **options)

        return started

    sys.excepthook = on_exception
    for owner in (multiprocessing.process.BaseProcess, threading.Thread):
        owner._bootstrap = reporting(owner._bootstrap)  # type: ignore[union-attr]


def _run(run: Callable[[], None], journal: Journal) -> None:
    try:
        run()
    except Exception as error:
        if _spots(error, journal):  # a library's own threads come and go
            report(error, journal)
        raise


def report(error: BaseException, journal: Journal) -> None:
    # A DataLoader raises its worker's error anew, with the traceback as text and the cause last.
    lines = str(error).strip().splitlines() or [""]
    text = lines[-1] if lines[0].startswith("Caught ") else f"{type(error).__name__}: {lines[0]}"
    if refused_global(error):
        text = f"{type(error).__name__}: Weights only load failed, as the file needs {refused_global(error)}"
    short = text.split(". ")[0] if len(text) > _LONG else text  # torch goes on with advice
    journal.say(Raised(short[:300].rstrip(": "), _spots(error, journal), *_lack(error), in_full=text[:2000]))


def refused_global(error: BaseException) -> str:
    """The class or function for whose sake `torch.load` refused a file, if it did."""
    found = re.search(r"Unsupported global: GLOBAL ([\w.]+)", str(error))
    return found.group(1) if found else ""


def _spots(error: BaseException, journal: Journal) -> tuple[Spot, ...]:
    spots, trace = [], error.__traceback__
    while trace is not None:
        if journal.is_project(trace.tb_frame.f_code.co_filename):
            spots.append(journal.spot(trace.tb_frame.f_code, trace.tb_lasti, trace.tb_lineno))
        trace = trace.tb_next
    if isinstance(error, SyntaxError) and journal.name_of(error.filename or ""):
        spots.append(Spot(journal.name_of(error.filename or "") or "", error.lineno or 1))
    return tuple(dict.fromkeys(reversed(spots)))


def _lack(error: BaseException) -> tuple[Lack | None, str]:
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        # What an installed package or the standard library lacks, a newer version has removed.
        if package not in sys.modules and package not in getattr(sys, "stdlib_module_names", ()):
            return Lack.PACKAGE, package
    if isinstance(error, FileNotFoundError):
        return Lack.FILE, str(error.filename or "")
    if type(error).__name__ in ("URLError", "ConnectionError", "gaierror"):
        return Lack.NETWORK, ""
    return None, ""
