"""Shows a long task in the editor, and lets the user cancel it there."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Callable

from lsprotocol import types
from pygls.lsp.server import LanguageServer


@contextlib.asynccontextmanager
async def shown_progress(
    server: LanguageServer, title: str, cancel: Callable[[], None]
) -> AsyncIterator[Callable[[str, int, int], None]]:
    """Gives a function that any thread may tell the stage."""
    window = server.client_capabilities.window
    if window is None or not window.work_done_progress:
        server.window_show_message(types.ShowMessageParams(types.MessageType.Info, f"{title}..."))
        yield lambda *_: None
        return
    loop, bar, token = asyncio.get_running_loop(), server.work_done_progress, str(uuid.uuid4())

    def report(stage: str, done: int, _total: int) -> None:
        if not done:
            loop.call_soon_threadsafe(bar.report, token, types.WorkDoneProgressReport(message=stage))

    await bar.create_async(token)
    bar.tokens[token].add_done_callback(lambda _: cancel())
    bar.begin(token, types.WorkDoneProgressBegin(title, cancellable=True))
    try:
        yield report
    finally:
        bar.end(token, types.WorkDoneProgressEnd())
