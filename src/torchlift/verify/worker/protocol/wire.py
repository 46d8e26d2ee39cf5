"""Puts messages on a stream, each a pickle behind its length."""

from __future__ import annotations

import importlib
import io
import pickle
import struct
from typing import IO, Any

#: The newest that Python 3.7 reads.
PICKLE_PROTOCOL = 4
_HEADER = struct.Struct("<Q")
_LARGEST = 2**32


def pack(message: object) -> bytes:
    data = pickle.dumps(message, PICKLE_PROTOCOL)
    return _HEADER.pack(len(data)) + data


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pack(message))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """None where the stream ends before the message does."""
    return receive_sized(stream)[0]


def receive_sized(stream: IO[bytes]) -> tuple[Any, int]:
    header = stream.read(_HEADER.size)
    size = _HEADER.unpack(header)[0] if len(header) == _HEADER.size else 0
    data = stream.read(size) if 0 < size < _LARGEST else b""
    return _Unpickler(io.BytesIO(data)).load() if data and len(data) == size else None, size


def is_whole(data: bytearray) -> bool:
    return len(data) >= _HEADER.size and len(data) >= _HEADER.size + _HEADER.unpack_from(data)[0]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The two sides import this package under different names."""
        _, is_ours, part = module.rpartition(".protocol.")
        if is_ours:
            return getattr(importlib.import_module(f".{part}", __package__), name)
        return super().find_class(module, name)
