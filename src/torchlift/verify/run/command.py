"""One run of the user's own command."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchlift.verify.run.protection import Protection


class Command:
    """Starts at once. `line` is for the shell, unless it is a list."""

    def __init__(
        self, line: str | Sequence[str], protection: Protection, folder: Path, variables: Mapping[str, str], log: Path
    ) -> None:
        self.log = log
        arguments = line
        if sys.platform != "win32":
            arguments = protection.around(["/bin/sh", "-c", line] if isinstance(line, str) else line, supervises=True)
        with open(log, "wb") as output:
            self._process = subprocess.Popen(
                arguments,
                shell=isinstance(arguments, str),
                cwd=folder,
                env=variables,
                stdin=subprocess.PIPE if sys.platform != "win32" else subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # signals are for the main process to act on
            )

    @property
    def status(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    @property
    def last_line(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return lines[-1][:200] if lines else "it printed nothing"

    def stop(self) -> None:
        """Ends all of its processes. The supervisor does so too if torchlift is killed, which also closes the pipe."""
        if self._process.stdin is None:
            if self.status is None:  # the process is only cmd.exe, and the program is its child
                subprocess.run(["taskkill", "/T", "/F", "/PID", str(self._process.pid)], capture_output=True)
        else:
            self._process.stdin.close()
        self._process.wait()
