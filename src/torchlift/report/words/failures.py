"""Why a call or a job gave no result."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from torchlift.verify.worker.protocol.failures import Cause, Failure

_CAUSES = {
    Cause.MISPLACED: "`{detail}` is given tensors on both the GPU and the CPU",
    Cause.UNSET_GLOBAL: "`{detail}` could not be set up: {because}",
    Cause.STAND_IN: "it needs `{detail}`: {because}",
    Cause.NETWORK: "it uses the network",
    Cause.PROGRAM: "it starts another program",
    Cause.PROMPT: "it asks for input",
    Cause.WRITE: "it writes to {detail}",
    Cause.TRAINING_LOOP: "it starts a training loop",
    Cause.CALL_TIME: "it ran for more than {detail} seconds",
    Cause.NOT_INSTALLED: "{detail} is not installed",
    Cause.ONLY_LOGS: "its calls are recorded, not made",
    Cause.UNKNOWN_OBJECT: "nothing is known about it",
    Cause.UNRECORDED: "it could not be recorded",
    Cause.DIVERGED: "a short run on made-up data gave a loss that is not finite",
    Cause.DEVICE_MEMORY: "the device ran out of memory",
    Cause.NO_DATA: "its files are not in the project",
    Cause.SKIPPED: "out of time",
    Cause.JOB_TIME: "it did not finish within {detail} seconds",
    Cause.SIGNAL: "the process ended with {detail}",
    Cause.EXITED: "the process ended with an exit",
    Cause.WORKER_LOST: "the process ended, or did not finish in time",
    Cause.UNREADABLE: "Python {python} cannot read it: {detail}",
    Cause.OUR_FAULT: "the verifier failed with {detail}",
}


_STAND_IN_CLASS = re.compile(r"(torchlift_worker\.[\w.]*)?\bStub\b")


def failure_text(failure: Failure) -> str:
    if failure.cause is Cause.RAISED:
        text = f"{failure.exception}: {failure.detail}" if failure.detail else failure.exception
        text = _STAND_IN_CLASS.sub("a stand-in", text) if failure.is_circumstance else text
    else:
        because = failure_text(failure.because) if failure.because else ""
        text = _CAUSES[failure.cause].format(detail=failure.detail, because=because, python=failure.python)
    if failure.place is None:
        return text
    file = PurePosixPath(failure.place.file).name
    where = f"{file}:cell {failure.cell}" if failure.cell else file
    return f"{text} ({where}:{failure.place.line})"
