"""Reads a file into text that encodes back to the same bytes."""

from __future__ import annotations

import codecs
import io
import stat
import tokenize
from dataclasses import dataclass
from pathlib import Path

from torchlift.errors import FileError
from torchlift.source.cells import is_notebook
from torchlift.source.notebooks import Notebook

MAX_FILE_BYTES = 16 * 2**20
#: Most of a notebook is its outputs, which are never analysed.
MAX_NOTEBOOK_BYTES = 128 * 2**20


@dataclass(frozen=True)
class SourceFile:
    path: Path
    data: bytes
    #: For a notebook, its code cells joined.
    text: str
    encoding: str
    notebook: Notebook | None = None

    def encode(self, text: str) -> bytes:
        """The bytes to save for a new version of the text."""
        if self.notebook is not None:
            text = self.notebook.with_text(text)
        elif self.text.encode(self.encoding) != self.data:
            raise FileError(self.path, f"saving as {self.encoding} would change bytes that no fix touches")
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise FileError(self.path, f"the new text cannot be saved as {self.encoding}: {error.reason}") from None


def read(path: Path) -> SourceFile:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(path, "not a regular file")
        limit = MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_FILE_BYTES
        if status.st_size > limit:
            raise FileError(path, f"larger than the limit of {limit >> 20} MiB")
        return decode(path, path.read_bytes())
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror}") from None


def decode(path: Path, data: bytes) -> SourceFile:
    if is_notebook(path):
        return _decode_notebook(path, data)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise FileError(path, "saved as UTF-16, which Python cannot run; save it as UTF-8", 1)
    if b"\0" in data:
        raise FileError(path, "binary content (a NUL byte)", data.count(b"\n", 0, data.index(b"\0")) + 1)
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    except SyntaxError as error:
        if "invalid or missing" not in error.msg:
            raise FileError(path, error.msg, 1) from None
        encoding = "utf-8"  # decoding names the byte and the line
    try:
        return SourceFile(path, data, data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        cause = f"byte 0x{data[error.start]:02x} is not valid {encoding}; declare the encoding in a coding comment"
        raise FileError(path, cause, data.count(b"\n", 0, error.start) + 1) from None
    except LookupError as error:
        raise FileError(path, str(error), 1) from None


def _decode_notebook(path: Path, data: bytes) -> SourceFile:
    encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        notebook = Notebook(path, data.decode(encoding))
    except UnicodeDecodeError as error:
        raise FileError(path, f"not a notebook, since byte 0x{data[error.start]:02x} is not valid UTF-8") from None
    return SourceFile(path, data, notebook.text, encoding, notebook)
