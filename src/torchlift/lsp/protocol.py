"""Where pygls' own handling of messages will not do."""

from __future__ import annotations

import logging
from collections.abc import Generator
from typing import Any, BinaryIO

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.protocol import JsonRPCNotification, LanguageServerProtocol, lsp_method

_Handling = Generator[Any, Any, None]


class Protocol(LanguageServerProtocol):
    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls drops a request that it cannot read, and the editor would wait for ever."""
        try:
            return super().structure_message(data)
        except JsonRpcException:
            complaint = f"{data.get('method', 'a response')} came with invalid parameters"
        if "id" in data and "method" in data:
            self._send_response(data["id"], error=JsonRpcInvalidParams(complaint).to_response_error())
        else:
            self.notify(types.WINDOW_LOG_MESSAGE, types.LogMessageParams(types.MessageType.Error, complaint))
        return JsonRPCNotification(method="$/nothing", jsonrpc=self.VERSION, params=None)

    @lsp_method(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def lsp_notebook_document__did_change(self, params: types.DidChangeNotebookDocumentParams) -> _Handling:
        """pygls would take a changed range of a cell for its whole text, and log an error for each key."""
        yield self.fm.features[types.NOTEBOOK_DOCUMENT_DID_CHANGE], (params,), None


def quieten_pygls() -> None:
    logging.getLogger("pygls").setLevel(logging.ERROR)  # it warns of every cancellation that comes too late
    logging.getLogger("pygls.protocol.json_rpc").addFilter(lambda record: "deserialize" not in str(record.msg))


class Outgoing:
    """The stream to the editor. A failure ends the server as Ctrl-C does, where pygls would log it and go on."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def write(self, data: bytes) -> None:
        if self.failure is None:
            try:
                self._stream.write(data)
                self._stream.flush()
            except OSError as error:
                self.failure = error
                raise KeyboardInterrupt from None

    def flush(self) -> None:
        """`write` has done that."""

    def close(self) -> None:
        """It stays open until the process ends."""
