"""Tells that a file has changed, without reading it."""

from __future__ import annotations

import os

Stamp = tuple[int, int]


def stamp_of(file: str) -> Stamp:
    """Its time and size, or zeros if there is no such file."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):  # a name that user code tried to open can hold a null
        return 0, 0
    return status.st_mtime_ns, status.st_size
