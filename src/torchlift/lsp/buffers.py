"""The open documents, and when each is checked."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pygls.uris import to_fs_path

from torchlift import interpreter
from torchlift.lsp.checking import Checked, Checker
from torchlift.lsp.documents import Document

T = TypeVar("T")
#: How long typing must pause before the document is checked.
DEBOUNCE_SECONDS = 0.05
#: The other documents wait for a longer pause, so that they never stand in the way of the edited one.
_OTHERS_SECONDS = 0.5


class OpenBuffers:
    """Lives on the event loop, and hands all of the engine's work to one other thread."""

    def __init__(self, publish: Callable[[Checked], None]) -> None:
        self.documents: dict[str, Document] = {}
        self.opened_texts: dict[str, str] = {}
        self._publish = publish
        self._folders: list[Path] = []
        self._checker = Checker()
        self._engine = ThreadPoolExecutor(1)
        self._pending: dict[str, asyncio.Task[None]] = {}

    def set_folders(self, uris: Iterable[str]) -> None:
        self._folders = [path for path in map(_local_path, uris) if path]
        self.rescan()

    def open(self, uri: str, version: int, text: str, position_encoding: str) -> None:
        path = _local_path(uri)
        if path is None or os.path.isdir(path):  # an untitled buffer
            name = f"untitled_{hashlib.sha256(uri.encode()).hexdigest()[:8]}.py"
            path = (self._folders[0] if self._folders else Path.cwd()) / name
        self.documents[uri], self.opened_texts[uri] = Document(uri, path, version, text, position_encoding), text
        self.rescan()
        self._schedule(uri, 0)

    def change(self, uri: str, version: int, text: str) -> None:
        self.documents[uri] = replace(self.documents[uri], version=version, text=text)
        for each in self.documents:
            self._schedule(each, DEBOUNCE_SECONDS if each == uri else _OTHERS_SECONDS)

    def close(self, uri: str) -> None:
        if uri in self.documents:
            self._pending.pop(uri).cancel()
            del self.opened_texts[uri]
            self._publish(Checked(self.documents.pop(uri)))
            self._engine.submit(self._checker.forget, uri)
            self.rescan()

    def rescan(self) -> None:
        """Something may have changed on disk."""
        self._engine.submit(self._checker.projects.rescan)
        for uri in self.documents:
            self._schedule(uri, DEBOUNCE_SECONDS)

    def stop(self) -> None:
        for task in self._pending.values():
            task.cancel()

    async def ask(self, uri: str, question: Callable[[Checked], T]) -> T:
        """About the document as it is now. The question is put on the engine's thread, where it may use the trees."""
        document, folders = self.documents[uri], self._folders
        texts = {each.path: each.text for each in self.documents.values()}
        return await asyncio.wrap_future(
            self._engine.submit(lambda: question(self._checker.check(document, texts, folders)))
        )

    def _schedule(self, uri: str, delay: float) -> None:
        async def check() -> None:
            await asyncio.sleep(delay)
            self._publish(await self.ask(uri, lambda checked: checked))
            self._engine.submit(interpreter.collect_between_checks)

        # Cancelling drops a check that still waits for the engine, and the answer of one that is under way.
        if uri in self._pending:
            self._pending[uri].cancel()
        self._pending[uri] = asyncio.create_task(check())


def _local_path(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(os.path.realpath(path)) if path else None
