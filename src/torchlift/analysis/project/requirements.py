"""The PyTorch version that a project says it was written for."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

Version = tuple[int, int]
_FILES = ("requirements*.txt", "environment*.y*ml", "setup.py", "pyproject.toml", "README*")
_MENTION = re.compile(
    r"(?<![\w-])(?:py)?torch\]?(?:\([^)]*\))?[ \t]*(?:[=~]=?|v|version)?[ \t]*(\d+)\.(\d+)", re.IGNORECASE
)


def parse_version(text: str) -> Version | None:
    match = re.fullmatch(r"(\d+)(?:\.(\d+))?(?:\.\w+)*(?:\+[\w.]+)?", text)
    return (int(match[1]), int(match[2] or 0)) if match else None


def version_text(version: Version) -> str:
    return ".".join(map(str, version))


def required_torch(root: Path) -> Version | None:
    """A lower bound such as `torch>=0.4` says too little to count."""
    for path in (path for pattern in _FILES for path in sorted(root.glob(pattern))):
        with contextlib.suppress(OSError):
            if match := _MENTION.search(path.read_text(errors="replace")):
                return int(match[1]), int(match[2])
    return None
