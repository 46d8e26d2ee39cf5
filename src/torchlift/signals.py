"""Has SIGTERM and SIGHUP end a command as Ctrl-C does, so that it stops what it started and clears up."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

INTERRUPTED = 130
#: For code whose library swallows the KeyboardInterrupt.
interruption = threading.Event()
_ENDINGS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def one_interruption() -> Iterator[None]:
    """The first signal raises KeyboardInterrupt. Later ones do nothing, since they would cut the clearing up short."""
    usual = {each: signal.getsignal(each) for each in _ENDINGS if signal.getsignal(each) is not signal.SIG_IGN}
    owner = os.getpid()

    def interrupt(number: int, _: object) -> None:
        if os.getpid() != owner:  # a forked helper has nothing to clear up
            os._exit(128 + number)
        hold_off_interruptions()
        interruption.set()
        raise KeyboardInterrupt

    for each in usual:
        signal.signal(each, interrupt)
    try:
        yield
    finally:
        for each, handler in usual.items():
            signal.signal(each, handler)


def hold_off_interruptions() -> None:
    """Until `one_interruption` ends."""
    for each in _ENDINGS:
        signal.signal(each, signal.SIG_IGN)
