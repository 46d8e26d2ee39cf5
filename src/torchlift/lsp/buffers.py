"""The open documents, and when each is checked."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.uris import to_fs_path

from torchlift import interpreter
from torchlift.lsp.checking import Checked, Checker
from torchlift.lsp.documents import Document
from torchlift.lsp.notebooks import OpenNotebook
from torchlift.source.cells import NOTEBOOK_SUFFIX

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
        self._notebooks: dict[str, OpenNotebook] = {}
        self._publish = publish
        self._folders: list[Path] = []
        self._checker = Checker()
        self._engine = ThreadPoolExecutor(1)
        self._pending: dict[str, asyncio.Task[None]] = {}

    def set_folders(self, uris: Iterable[str]) -> None:
        self._folders = [path for path in map(_local_path, uris) if path]
        self.rescan()

    def open(self, uri: str, version: int, text: str, position_encoding: str) -> None:
        self._add(Document(uri, self._path_of(uri, ".py"), version, "", position_encoding).with_sent(version, text))

    def change(self, uri: str, version: int, text: str) -> None:
        self._update(self.documents[uri].with_sent(version, text))

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams, position_encoding: str) -> None:
        uri, order = params.notebook_document.uri, [each.document for each in params.notebook_document.cells]
        notebook = self._notebooks[uri] = OpenNotebook(
            uri, self._path_of(uri, NOTEBOOK_SUFFIX), position_encoding, order
        )
        notebook.open_cells(params.cell_text_documents)
        self._add(notebook.document())

    def change_notebook(self, uri: str, changes: types.NotebookDocumentCellChanges) -> None:
        if changes.structure or changes.text_content:  # running a cell changes only its metadata
            self._notebooks[uri].change(changes)
            self._update(self._notebooks[uri].document())

    def close(self, uri: str) -> None:
        if uri in self.documents:
            self._pending.pop(uri).cancel()
            self._notebooks.pop(uri, None)
            del self.opened_texts[uri]
            self._publish(Checked(self.documents.pop(uri)))
            self._engine.submit(self._checker.forget, uri)
            self.rescan()

    def shown_in(self, uri: str) -> Document | None:
        """The document to which this buffer belongs."""
        return next((each for each in self.documents.values() if any(b.uri == uri for b in each.buffers)), None)

    def _path_of(self, uri: str, suffix: str) -> Path:
        path = _local_path(uri)
        if path is None or os.path.isdir(path):  # an untitled buffer
            name = f"untitled_{hashlib.sha256(uri.encode()).hexdigest()[:8]}{suffix}"
            return (self._folders[0] if self._folders else Path.cwd()) / name
        return path

    def _add(self, document: Document) -> None:
        self.documents[document.uri], self.opened_texts[document.uri] = document, document.text
        self.rescan()
        self._schedule(document.uri, 0)

    def _update(self, document: Document) -> None:
        earlier, self.documents[document.uri] = self.documents[document.uri], document
        kept = {buffer.uri for buffer in document.buffers}
        for deleted_cell in (each for each in earlier.buffers if each.uri not in kept):
            self._publish(Checked(deleted_cell))
        for uri in self.documents:
            self._schedule(uri, DEBOUNCE_SECONDS if uri == document.uri else _OTHERS_SECONDS)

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
