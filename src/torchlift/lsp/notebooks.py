"""An open notebook: one document to the engine, and a buffer for each cell to the editor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lsprotocol import types

from torchlift.errors import FileError
from torchlift.lsp.differences import edits_between
from torchlift.lsp.documents import Document
from torchlift.rewrite.edits import Edit, apply_edits
from torchlift.source.cells import JoinedCells, first_lines, locate


@dataclass(frozen=True, kw_only=True)
class NotebookDocument(Document):
    """Its text is that of the joined cells, which has each of their lines."""

    #: Those with Python, by their number in the notebook.
    cells: Mapping[int, Document]
    joined: JoinedCells

    @property
    def buffers(self) -> list[Document]:
        return list(self.cells.values())

    @property
    def bad_cells(self) -> list[FileError]:
        return self.joined.errors

    @cached_property
    def _first_lines(self) -> dict[int, int]:
        return first_lines(self.text)

    def buffer_line(self, line: int, cell: int | None = None) -> tuple[Document, int]:
        if cell is None:
            cell, line = locate(self.text, line)
        buffer = self.cells[cell or min(self.cells)]
        return buffer, min(max(line, 1), len(buffer.lines.starts))

    def own_position(self, uri: str, position: types.Position) -> types.Position | None:
        for number, cell in self.cells.items():
            if cell.uri == uri and number in self._first_lines:
                line = min(position.line, len(cell.lines.starts) - 1)
                return types.Position(self._first_lines[number] - 1 + line, position.character)
        return None

    def buffer_edits(self, edits: Iterable[Edit]) -> Iterator[tuple[Document, list[types.TextEdit]]]:
        for number, source in self.joined.changed_cells(apply_edits(self.text, list(edits))).items():
            cell = self.cells[number]
            yield cell, cell.text_edits(edits_between(cell.text, source))


@dataclass
class OpenNotebook:
    """Follows the editor's changes, which come as ranges even to a server that asks for whole texts."""

    uri: str
    path: Path
    position_encoding: str
    #: The URI of every cell, in order.
    order: list[str]
    _python: dict[str, Document] = field(default_factory=dict)
    #: Our own count: an editor need not raise the notebook's for a change within a cell.
    _version: int = 0

    def open_cells(self, items: Iterable[types.TextDocumentItem]) -> None:
        for item in items:
            if item.language_id == "python":
                self._python[item.uri] = Document(item.uri, self.path, item.version, item.text, self.position_encoding)

    def change(self, changes: types.NotebookDocumentCellChanges) -> None:
        if structure := changes.structure:
            start, added = structure.array.start, structure.array.cells or ()
            self.order[start : start + structure.array.delete_count] = [each.document for each in added]
            for closed in structure.did_close or ():
                self._python.pop(closed.uri, None)
            self.open_cells(structure.did_open or ())
        for content in changes.text_content or ():
            if cell := self._python.get(content.document.uri):
                for change in content.changes:
                    cell = replace(cell, text=_changed(cell, change))
                self._python[cell.uri] = replace(cell, version=content.document.version)

    def document(self) -> NotebookDocument:
        cells = {number: self._python[uri] for number, uri in enumerate(self.order, 1) if uri in self._python}
        joined = JoinedCells(self.path, {number: cell.text for number, cell in cells.items()})
        self._version += 1
        return NotebookDocument(
            self.uri, self.path, self._version, joined.text, self.position_encoding, cells=cells, joined=joined
        )


def _changed(cell: Document, change: types.TextDocumentContentChangeEvent) -> str:
    if isinstance(change, types.TextDocumentContentChangeWholeDocument):
        return change.text
    return cell.text[: cell.offset(change.range.start)] + change.text + cell.text[cell.offset(change.range.end) :]
