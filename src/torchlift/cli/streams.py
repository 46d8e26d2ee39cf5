"""The standard streams, made to fail in one way: with a StreamError that names them."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torchlift.errors import StreamError

_NAMES = {"stdin": "standard input", "stdout": "standard output", "stderr": "standard error"}
_TRANSFERS = frozenset({"read", "readline", "write", "writelines", "flush"})
_CAUSES = {errno.EBADF: "it is closed", errno.EPIPE: "the program that read it has closed the pipe"}


class _Guarded:
    """Click and Rich would each turn a broken pipe into exit code 1, which means findings."""

    def __init__(self, stream: Any, name: str) -> None:
        self._stream, self._name = stream, name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(self._stream, attribute)
        if attribute == "buffer":
            return _Guarded(value, self._name)
        return partial(self._transfer, value) if attribute in _TRANSFERS else value

    def _transfer(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            raise _failure(self._name, error) from None


def _failure(name: str, error: OSError) -> StreamError:
    verb = "read" if name == "stdin" else "written"
    return StreamError(f"{_NAMES[name]} cannot be {verb}: {_CAUSES.get(error.errno or 0, error.strerror)}")


@contextlib.contextmanager
def guarded_streams() -> Iterator[None]:
    usual = {name: getattr(sys, name) or _stand_in(name) for name in _NAMES}
    for name, stream in usual.items():
        if name != "stdin" and hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a name that the locale cannot show is no reason to fail
        setattr(sys, name, _Guarded(stream, name))
    try:
        yield
    finally:
        for name, stream in usual.items():
            setattr(sys, name, stream)
        for stream in (sys.stdout, sys.stderr):
            _drop_unwritten(stream)


def _stand_in(name: str) -> Any:
    """For a stream that is closed. It fails when it is used, and keeps its number from the next file that is opened."""
    descriptor = os.open(os.devnull, os.O_WRONLY if name == "stdin" else os.O_RDONLY)
    os.set_inheritable(descriptor, True)
    return open(descriptor, "r" if name == "stdin" else "w", encoding="utf-8", closefd=False)


def _drop_unwritten(stream: Any) -> None:
    """Python would try it once more on its way out, print that failure, and exit with 120."""
    try:
        stream.flush()
    except OSError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def note(text: str) -> None:
    say(f"note: {text}")


def say(text: str) -> None:
    """One line on standard error."""
    from torchlift.report.text import Line  # `--version` does without the engine

    sys.stderr.write(f"{Line(text).text}\n")
    sys.stderr.flush()
