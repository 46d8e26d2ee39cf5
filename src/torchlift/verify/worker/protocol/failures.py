"""Why a call or a job gave no result."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


class Place(NamedTuple):
    #: From the project's root, with `/`.
    file: str
    #: A marked expression has a negative line of its own.
    line: int


class Cause(Enum):
    """The comments say what `Failure.detail` holds."""

    RAISED = auto()  # the first line of the exception's message
    MISPLACED = auto()  # the operation that was given tensors of two devices
    UNSET_GLOBAL = auto()  # its name
    STAND_IN = auto()  # the name of the stand-in that was computed with

    # What verification does not allow.
    NETWORK = auto()
    PROGRAM = auto()
    PROMPT = auto()
    WRITE = auto()  # the path
    TRAINING_LOOP = auto()
    CALL_TIME = auto()  # the limit in seconds
    DIVERGED = auto()
    DEVICE_MEMORY = auto()

    # Why there is a stand-in.
    NOT_INSTALLED = auto()  # the package
    ONLY_LOGS = auto()
    UNKNOWN_OBJECT = auto()
    UNRECORDED = auto()
    NO_DATA = auto()

    # What happened to the whole job.
    SKIPPED = auto()
    JOB_TIME = auto()  # the limit in seconds
    SIGNAL = auto()  # its name
    EXITED = auto()
    WORKER_LOST = auto()
    UNREADABLE = auto()  # the syntax error
    OUR_FAULT = auto()  # the exception


@dataclass(frozen=True)
class Failure:
    cause: Cause
    detail: str = ""
    #: The name of the exception's class, where the code itself raised.
    exception: str = ""
    #: The innermost line of the project. In a notebook, the line is counted in `cell`.
    place: Place | None = None
    cell: int | None = None
    #: Why the global is unset, or why there is a stand-in.
    because: Failure | None = None
    #: The call failed for want of something here, and not by its own doing.
    is_circumstance: bool = True
    #: The version of Python that could not read the code.
    python: str = ""
    #: The project's own `raise` or `assert` refused the input.
    is_deliberate: bool = False
    #: Those that ran before it.
    lines: frozenset[Place] = field(default=frozenset(), compare=False)
    #: The text of the line that raised.
    statement: str = field(default="", compare=False)

    def involves(self, *causes: Cause) -> bool:
        return self.cause in causes or (self.because is not None and self.because.involves(*causes))


def is_out_of_device_memory(message: str) -> bool:
    """Other programs share that memory, so this says nothing about the code. Only CUDA has an exception for it."""
    return (
        re.search(r"OutOfMemoryError|(CUDA|HIP|MPS|XPU).{0,12} out of memory|STATUS_ALLOC_FAILED", message) is not None
    )
