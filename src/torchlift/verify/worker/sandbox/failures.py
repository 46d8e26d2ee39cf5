"""Turns an exception into a `Failure`."""

from __future__ import annotations

import dis
import linecache
import os
import re
import traceback
from dataclasses import replace
from typing import Mapping, NamedTuple

from ..protocol.failures import Cause, Failure, Place, is_out_of_device_memory


class Reported(BaseException):
    """An exception of the verifier's own, which knows its failure."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"torchlift: {failure.cause.name} {failure.detail}")
        self.failure = failure


class Frame(NamedTuple):
    filename: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.filename, self.line).strip()


def user_frames(error: BaseException, project: str) -> list[Frame]:
    frames = (Frame(frame.f_code.co_filename, line or 0) for frame, line in traceback.walk_tb(error.__traceback__))
    return [frame for frame in frames if frame.filename.startswith(project + os.sep)]


def place_of(path: str, line: int, project: str) -> Place:
    return Place(path[len(project) + 1 :].replace(os.sep, "/"), line)


def failure_of(error: BaseException, project: str, unset: Mapping[str, Failure] | None = None) -> Failure:
    """`unset` says why a global is missing."""
    missing = re.match(r"name '(\w+)' is not defined", str(error)) if isinstance(error, NameError) else None
    if missing and unset and missing.group(1) in unset:
        return Failure(Cause.UNSET_GLOBAL, missing.group(1), because=unset[missing.group(1)], is_circumstance=False)
    frames = [frame for frame in user_frames(error, project) if not frame.filename.endswith(">")]
    place = place_of(*frames[-1], project) if frames else None
    inner = getattr(error, "inner_exception", error)  # a compiler's backend failed, with this
    if isinstance(inner, Reported):
        return replace(inner.failure, place=place)
    if is_out_of_device_memory(f"{type(inner).__name__}: {inner}"):
        return Failure(Cause.DEVICE_MEMORY, place=place)
    message = str(inner).strip().split("\n")[0][:200].replace(project + os.sep, "")
    is_circumstance = isinstance(error, (OSError, MemoryError, ImportError, SystemExit))
    is_circumstance |= isinstance(error, TypeError) and re.search(r"\bStub\b", message) is not None  # it was refused
    is_deliberate = _is_raised_in(error, project)
    return Failure(
        Cause.RAISED, message, type(inner).__name__, place, is_circumstance=is_circumstance, is_deliberate=is_deliberate
    )


def _is_raised_in(error: BaseException, project: str) -> bool:
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or not last.tb_frame.f_code.co_filename.startswith(project + os.sep):
        return False
    return last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
