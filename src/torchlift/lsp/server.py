"""Connects the protocol's messages to the rest of this package."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, BinaryIO, cast

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer

from torchlift import __version__, interpreter
from torchlift.errors import FileError, UsageError
from torchlift.lsp.buffers import OpenBuffers
from torchlift.lsp.checking import Checked
from torchlift.lsp.code_actions import FIX_ALL, QUICK_FIX, VERIFY_COMMAND, CodeActionOrCommand, code_actions
from torchlift.lsp.diagnostics import diagnostics
from torchlift.lsp.documents import Document
from torchlift.lsp.hover import hover
from torchlift.lsp.progress_bar import shown_progress
from torchlift.lsp.protocol import Outgoing, Protocol, quieten_pygls
from torchlift.lsp.verifying import Report, Verification
from torchlift.lsp.workspace_edits import NoEdit, workspace_edit
from torchlift.report.text import Line
from torchlift.signals import INTERRUPTED, interruption
from torchlift.verify import Options

_OUTDATED = "the text has changed since this action was offered"
_WATCHED = "**/{*.py,*.PY,*.pyw,*.ipynb,pyproject.toml,.gitignore,requirements*.txt,environment*.y*ml,README*}"
#: With cells of every kind, so that they have the numbers that `check` gives them.
_NOTEBOOKS = types.NotebookDocumentSyncOptions([types.NotebookDocumentFilterWithNotebook("*")], save=True)


class Server(LanguageServer):
    def __init__(self, options: Options, outgoing: Outgoing) -> None:
        # Whole texts, because pygls misplaces an incremental change below a form feed.
        super().__init__("torchlift", __version__, types.TextDocumentSyncKind.Full, _NOTEBOOKS, protocol_cls=Protocol)
        self._outgoing = outgoing
        self.options = options
        self.buffers = OpenBuffers(self._publish)
        self.is_verifying = False

    def client_has(self, capability: str) -> Any:
        try:
            return attrgetter(capability)(self.client_capabilities)
        except AttributeError:  # the editor left out the whole group
            return None

    def shutdown(self) -> None:
        if failure := self._outgoing.failure:
            with contextlib.suppress(OSError):
                os.write(2, f"error: standard output cannot be written: {failure.strerror}\n".encode())
            os._exit(2)
        if interruption.is_set():  # the work is cleared up, but pygls would wait for the thread that reads the input
            os._exit(INTERRUPTED)
        super().shutdown()  # type: ignore[no-untyped-call]

    def tell(self, text: str, kind: types.MessageType = types.MessageType.Warning) -> None:
        # The text may quote the user's code, and VS Code makes a link of `[a](b)` even in a notification.
        plain = Line(text).text.replace("](", "] (")
        self.window_show_message(types.ShowMessageParams(kind, f"torchlift: {plain}"))

    def _publish(self, checked: Checked) -> None:
        found, is_open = diagnostics(checked), checked.document.uri in self.buffers.documents
        for buffer in checked.document.buffers:
            version = buffer.version if is_open else None
            self.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(buffer.uri, found[buffer.uri], version)
            )


def serve(options: Options) -> None:
    """Until the editor says to exit, or goes away."""
    # The protocol gets streams of its own, out of reach of a rule that prints or a child process that reads.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), Outgoing(os.fdopen(os.dup(1), "wb"))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(sys.stderr.fileno(), 1)
    server = Server(options, outgoing)
    server.feature(types.INITIALIZED)(_initialized)
    server.feature(types.SHUTDOWN)(_shutdown)
    server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)(_folders_changed)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_disk_changed)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_disk_changed)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_opened)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_changed)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)(_notebook_opened)
    server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)(_notebook_changed)
    server.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)(_disk_changed)
    server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)(_notebook_closed)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    kinds = types.CodeActionOptions([QUICK_FIX, FIX_ALL], resolve_provider=True)
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)(_code_actions)
    server.feature(types.CODE_ACTION_RESOLVE)(_resolve)
    server.command(VERIFY_COMMAND)(_verify)
    quieten_pygls()
    interpreter.prepare_for_editor()
    server.start_io(incoming, cast(BinaryIO, outgoing))


def _initialized(ls: Server, _: types.InitializedParams) -> None:
    _folders_changed(ls, None)
    if ls.client_has("workspace.did_change_watched_files.dynamic_registration"):
        watchers = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(_WATCHED)])
        registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, watchers)
        ls.client_register_capability(types.RegistrationParams([registration]))


def _shutdown(ls: Server, _: None) -> None:
    ls.buffers.stop()


def _folders_changed(ls: Server, _: object) -> None:
    uris = [folder.uri for folder in ls.workspace.folders.values()]
    ls.buffers.set_folders(uris or filter(None, [ls.workspace.root_uri]))


def _disk_changed(ls: Server, _: object) -> None:
    ls.buffers.rescan()


def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    item = params.text_document
    ls.buffers.open(item.uri, item.version, item.text, ls.workspace.position_encoding or "utf-16")


def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    uri = params.text_document.uri
    ls.buffers.change(uri, params.text_document.version, ls.workspace.get_text_document(uri).source)


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.buffers.close(params.text_document.uri)


def _notebook_opened(ls: Server, params: types.DidOpenNotebookDocumentParams) -> None:
    ls.buffers.open_notebook(params, ls.workspace.position_encoding or "utf-16")


def _notebook_changed(ls: Server, params: types.DidChangeNotebookDocumentParams) -> None:
    if params.change.cells:
        ls.buffers.change_notebook(params.notebook_document.uri, params.change.cells)


def _notebook_closed(ls: Server, params: types.DidCloseNotebookDocumentParams) -> None:
    ls.buffers.close(params.notebook_document.uri)


def _located(ls: Server, uri: str, position: types.Position) -> tuple[str, types.Position] | None:
    """The URI of the document that has this place of a buffer, and the place in that document."""
    document = ls.buffers.shown_in(uri)
    own = document.own_position(uri, position) if document else None
    return (document.uri, own) if document and own else None


async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    place = _located(ls, params.text_document.uri, params.position)
    if place is None:
        return None
    uri, position = place
    as_markdown = types.MarkupKind.Markdown in (ls.client_has("text_document.hover.content_format") or ())
    return await ls.buffers.ask(uri, lambda checked: hover(checked, position, as_markdown=as_markdown))


async def _code_actions(ls: Server, params: types.CodeActionParams) -> list[CodeActionOrCommand]:
    first, last = (_located(ls, params.text_document.uri, each) for each in (params.range.start, params.range.end))
    if first is None or last is None:
        return []
    uri, selection, documents = first[0], types.Range(first[1], last[1]), dict(ls.buffers.documents)
    resolved = ls.client_has("text_document.code_action.resolve_support.properties") or ()
    can_wait = "edit" in resolved and ls.client_has("text_document.code_action.data_support")

    def offered(checked: Checked) -> list[CodeActionOrCommand]:
        actions = code_actions(checked, selection, params.context)
        return list(actions if can_wait else _resolved_at_once(ls, checked, actions, documents))

    found = await ls.buffers.ask(uri, offered)
    return found if _is_current(ls, documents) else []


def _resolved_at_once(
    ls: Server, checked: Checked, actions: Iterable[CodeActionOrCommand], documents: Mapping[str, Document]
) -> Iterator[CodeActionOrCommand]:
    """An action that cannot be carried out is greyed out with the reason, or left out where the editor cannot do so."""
    for action in actions:
        if isinstance(action, types.Command):
            yield action
            continue
        try:
            yield _with_edit(ls, checked, action, documents)
        except NoEdit as refusal:
            if ls.client_has("text_document.code_action.disabled_support"):
                action.disabled = types.CodeActionDisabled(str(refusal))
                yield action


async def _resolve(ls: Server, action: types.CodeAction) -> types.CodeAction:
    if not action.data:
        return action
    match action.data:
        case {"uri": str(uri), "version": version, "action": str()}:
            documents = dict(ls.buffers.documents)
        case _:
            raise JsonRpcInvalidParams("this is none of torchlift's actions")
    if uri not in documents or documents[uri].version != version:
        raise JsonRpcContentModified(_OUTDATED)
    try:
        action = await ls.buffers.ask(uri, lambda checked: _with_edit(ls, checked, action, documents))
    except NoEdit as refusal:
        ls.tell(str(refusal))
        ls.buffers.rescan()  # the cause may be a change on disk that the editor did not report
    if not _is_current(ls, documents):
        raise JsonRpcContentModified(_OUTDATED)
    return action


def _with_edit(
    ls: Server, checked: Checked, action: types.CodeAction, documents: Mapping[str, Document]
) -> types.CodeAction:
    is_versioned = bool(ls.client_has("workspace.workspace_edit.document_changes"))
    action.edit = workspace_edit(checked, action.data or {}, documents.values(), is_versioned=is_versioned)
    return action


def _is_current(ls: Server, documents: Mapping[str, Document]) -> bool:
    """All of them count, since an edit can reach into any."""
    return all(ls.buffers.documents.get(uri) is each for uri, each in documents.items())


async def _verify(ls: Server, *arguments: object) -> dict[str, str | None] | None:
    match arguments:
        case (str(uri), int(line)) if line >= 0 and ls.buffers.shown_in(uri):
            place = _located(ls, uri, types.Position(line, 0))
        case _:
            raise JsonRpcInvalidParams(f"{VERIFY_COMMAND} takes an open document's URI and a line from 0")
    if place is None:
        ls.tell("nothing was verified: this cell has no code that is checked")
        return None
    if ls.is_verifying:
        ls.tell("another function is still being verified")
        return None
    ls.is_verifying = True
    try:
        report = await _verified(ls, place[0], place[1].line + 1)
    except (UsageError, FileError) as error:
        ls.tell(f"nothing was verified: {error}")
        return None
    finally:
        ls.is_verifying = False
    if report is None:
        return None
    ls.tell(report.message, types.MessageType.Info if report.is_good else types.MessageType.Warning)
    result = report.result
    return {"name": result.name, "verdict": report.verdict, "compile": result.compilation.status.value}


async def _verified(ls: Server, uri: str, line: int) -> Report | None:
    opened_text = ls.buffers.opened_texts[uri]
    checked = await ls.buffers.ask(uri, lambda checked: checked)
    if checked.snapshot is None:
        raise UsageError(checked.unchecked_because)
    verification = Verification(checked.document, opened_text, checked.snapshot, line, ls.options)
    async with shown_progress(ls, "Verifying", verification.cancel) as progress:
        try:
            return await asyncio.to_thread(verification.run, progress)
        finally:
            verification.cancel()  # the editor may be closing
