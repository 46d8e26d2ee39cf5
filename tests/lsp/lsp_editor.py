"""Plays an editor to a real `torchlift lsp` process."""

import asyncio
import contextlib
import re
import sys
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path
from pytest_lsp import ClientServerConfig

CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
PATIENCE_SECONDS = 60


def offset_of(text, position, encoding):
    """Written apart from the server's own conversion. A position inside a character or a line break fails."""
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)
    codec, size = CODECS[encoding]
    line = lines[position.line].rstrip("\r\n").encode(codec)
    assert position.character * size <= len(line)
    return sum(map(len, lines[: position.line])) + len(line[: position.character * size].decode(codec))


def edited(text, edits, encoding):
    spans = [[offset_of(text, end, encoding) for end in (each.range.start, each.range.end)] for each in edits]
    for (start, end), edit in reversed(list(zip(spans, edits, strict=True))):
        text = text[:start] + edit.new_text + text[end:]
    return text


@contextlib.asynccontextmanager
async def started(capabilities, *options, folder=None):
    client = await ClientServerConfig([sys.executable, "-m", "torchlift", "lsp", *options]).start()
    editor = Editor(client)
    params = types.InitializeParams(capabilities, root_uri=folder and folder.as_uri())
    editor.encoding = (await client.initialize_session(params)).capabilities.position_encoding
    try:
        yield editor
    finally:
        await asyncio.wait_for(client.shutdown_session(), PATIENCE_SECONDS)
        await client.stop()


class Editor:
    def __init__(self, client):
        self.client = client
        self.published = []
        self.registrations = []
        self.buffers = []
        self.encoding = "utf-16"
        features = client.protocol.fm.features
        features[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = self.published.append
        features[types.CLIENT_REGISTER_CAPABILITY] = lambda params: self.registrations.extend(params.registrations)

    def open(self, path, text=None):
        uri = path if isinstance(path, str) else path.as_uri()
        buffer = Buffer(self, uri, path.read_bytes().decode() if text is None else text)
        self.client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", buffer.version, buffer.text))
        )
        self.buffers.append(buffer)
        return buffer

    def report_change_on_disk(self, path):
        event = types.FileEvent(path.as_uri(), types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    async def texts_after(self, action):
        """By file name, for an edit that may reach files that are not open. Changes nothing."""
        edit = (await self.client.code_action_resolve_async(action)).edit
        buffers, texts = {each.uri: each for each in self.buffers}, {}
        for change in edit.document_changes if edit else ():
            path, buffer = Path(to_fs_path(change.text_document.uri)), buffers.get(change.text_document.uri)
            assert change.text_document.version == (buffer.version if buffer else None)
            texts[path.name] = edited(
                buffer.text if buffer else path.read_bytes().decode(), change.edits, self.encoding
            )
        return texts

    async def until(self, condition):
        async def poll():
            while not (value := condition()):
                await asyncio.sleep(0.005)
            return value

        return await asyncio.wait_for(poll(), PATIENCE_SECONDS)


class Buffer:
    def __init__(self, editor, uri, text):
        self.editor, self.client, self.uri, self.text, self.version = editor, editor.client, uri, text, 1
        self.identifier = types.TextDocumentIdentifier(uri)

    def change(self, text):
        self.text, self.version = text, self.version + 1
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(self.version, self.uri),
                [types.TextDocumentContentChangeWholeDocument(text)],
            )
        )

    def close(self):
        self.editor.buffers.remove(self)
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.identifier))

    def publications(self):
        return [each for each in self.editor.published if each.uri == self.uri]

    async def diagnostics(self):
        found = await self.editor.until(lambda: [each for each in self.publications() if each.version == self.version])
        return list(found[-1].diagnostics)

    async def rules(self):
        return [each.code for each in await self.diagnostics()]

    async def comes_to_have(self, *rules):
        """For a change elsewhere, which brings no new version of this document."""
        await self.editor.until(lambda: tuple(each.code for each in self.publications()[-1].diagnostics) == rules)

    def position_of(self, snippet):
        lines = re.split(r"\r\n|\r|\n", self.text[: self.text.index(snippet)])
        codec, size = CODECS[self.editor.encoding]
        return types.Position(len(lines) - 1, len(lines[-1].encode(codec)) // size)

    def covered_by(self, extent):
        start, end = (offset_of(self.text, each, self.editor.encoding) for each in (extent.start, extent.end))
        return self.text[start:end]

    async def hover(self, snippet):
        params = types.HoverParams(self.identifier, self.position_of(snippet))
        return await self.client.text_document_hover_async(params)

    async def actions(self, snippet="", **context):
        at = self.position_of(snippet)
        params = types.CodeActionParams(self.identifier, types.Range(at, at), types.CodeActionContext([], **context))
        return list(await self.client.text_document_code_action_async(params))

    async def action(self, snippet, title):
        return next(each for each in await self.actions(snippet) if each.title.startswith(title))

    async def apply(self, action):
        edit = action.edit or (await self.client.code_action_resolve_async(action)).edit
        if edit.document_changes:
            [change] = edit.document_changes
            assert (change.text_document.uri, change.text_document.version) == (self.uri, self.version)
        edits = change.edits if edit.document_changes else edit.changes[self.uri]
        self.change(edited(self.text, edits, self.editor.encoding))
        return edits

    async def verify(self, snippet):
        command = await self.action(snippet, "Verify")
        params = types.ExecuteCommandParams(command.command, command.arguments)
        return await self.client.workspace_execute_command_async(params)


class Notebook:
    """Its first cell is Markdown. Changes go out as ranges, as VS Code sends them."""

    def __init__(self, editor, path, *sources):
        self.editor, self.client, self.uri, self.made = editor, editor.client, path.as_uri(), 0
        items = [self._item("markdown", "Variable(x)"), *(self._item("python", each) for each in sources)]
        self.cells = [Buffer(editor, each.uri, each.text) for each in items]
        document = types.NotebookDocument(self.uri, "jupyter-notebook", 1, [*map(self._cell, items)])
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))

    def _item(self, language, text):
        self.made += 1
        return types.TextDocumentItem(f"vscode-notebook-cell:{self.uri[7:]}#{self.made}", language, 1, text)

    def _cell(self, item):
        kind = types.NotebookCellKind.Code if item.language_id == "python" else types.NotebookCellKind.Markup
        return types.NotebookCell(kind, item.uri)

    def _send(self, **changes):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**changes))
        identifier = types.VersionedNotebookDocumentIdentifier(1, self.uri)
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(identifier, event))

    def edit(self, cell, edits):
        cell.text, cell.version = edited(cell.text, edits, self.editor.encoding), cell.version + 1
        changes = [types.TextDocumentContentChangePartial(each.range, each.new_text) for each in reversed(edits)]
        identifier = types.VersionedTextDocumentIdentifier(cell.version, cell.uri)
        self._send(text_content=[types.NotebookDocumentCellContentChanges(identifier, changes)])

    def replace_cell(self, index, source):
        item, old = self._item("python", source), self.cells[index]
        self.cells[index] = Buffer(self.editor, item.uri, source)
        array = types.NotebookCellArrayChange(index, 1, [self._cell(item)])
        self._send(structure=types.NotebookDocumentCellChangeStructure(array, [item], [old.identifier]))

    async def apply(self, action):
        for change in (await self.client.code_action_resolve_async(action)).edit.document_changes:
            [cell] = (each for each in self.cells if each.uri == change.text_document.uri)
            assert change.text_document.version == cell.version
            self.edit(cell, change.edits)

    def close(self):
        identifier, cells = types.NotebookDocumentIdentifier(self.uri), [each.identifier for each in self.cells]
        self.client.notebook_document_did_close(types.DidCloseNotebookDocumentParams(identifier, cells))
