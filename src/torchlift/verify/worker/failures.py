"""Says in one line why a call failed, and where in the project."""

from __future__ import annotations

import os
import re
import traceback
from typing import Mapping


def user_frames(error: BaseException, project: str) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(project + os.sep)]


def is_circumstance(error: BaseException) -> bool:
    """Whether the call failed for want of something here, and not by its own doing."""
    is_ours = type(error).__name__ in ("Stopped", "StubReached")
    return is_ours or isinstance(error, (OSError, MemoryError, ImportError, SystemExit))


def describe(error: BaseException, project: str, unset: Mapping[str, str] | None = None) -> str:
    """`unset` says why a global is missing."""
    missing = re.match(r"name '(\w+)' is not defined", str(error)) if isinstance(error, NameError) else None
    if missing and unset and missing.group(1) in unset:
        return f"`{missing.group(1)}` could not be set up: {unset[missing.group(1)]}"
    cause = getattr(error, "inner_exception", error)  # a compiler's backend failed, with this
    text = (str(cause).strip().split("\n")[0])[:200].replace(project + os.sep, "")
    kind = type(cause).__name__
    if kind not in ("Blocked", "Stopped", "StubReached", "Misplaced"):
        text = f"{kind}: {text}" if text else kind
    frames = [frame for frame in user_frames(error, project) if not frame.filename.endswith(">")]
    return f"{text} ({os.path.basename(frames[-1].filename)}:{frames[-1].lineno})" if frames else text
