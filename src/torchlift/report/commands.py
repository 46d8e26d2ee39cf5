"""Commands for the user to paste, as their own system's shell reads them."""

from __future__ import annotations

import shlex
import sys


def quoted(argument: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(argument)
    # cmd.exe and PowerShell both read a doubled quote as one.
    return argument if shlex.quote(argument) == argument else '"{}"'.format(argument.replace('"', '""'))


def copy_command(source: str, target: str) -> str:
    """Copies what is in one folder over what is in another."""
    if sys.platform == "win32":
        return "xcopy {} {} /E /H /Y".format(*(quoted(each.replace("/", "\\")) for each in (source, target)))
    return f"cp -R {quoted(f'{source}/.')} {quoted(target)}"
