"""Commands for the user to paste, as their own system's shell reads them."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from torchlift.report.places import shown_path


def quoted(argument: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(argument)
    # cmd.exe and PowerShell both read a doubled quote as one.
    return argument if shlex.quote(argument) == argument else '"{}"'.format(argument.replace('"', '""'))


def undo_command(homes: Sequence[Path]) -> str:
    """It names the projects, unless the working folder is in the only one."""
    if len(homes) == 1 and Path.cwd().is_relative_to(homes[0]):
        return "torchlift undo"
    names = (shown_path(home) for home in homes)
    return " ".join(["torchlift undo", *(quoted(f"./{name}" if name.startswith("-") else name) for name in names)])
