"""Lets the user change a fix in their own editor."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from torchlift.analysis.syntax.tree import Module
from torchlift.errors import FileError
from torchlift.report.diff import changed_parts
from torchlift.review.alignment import Alignment
from torchlift.review.offers import Offer
from torchlift.source import files
from torchlift.source.cells import join_cells, locate, named_line, split_cells
from torchlift.source.lines import Lines
from torchlift.verify import import_changes

#: The editors that are known to take `+LINE`.
_TAKE_A_LINE = frozenset({"vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak"})
_CELL_HEADING = re.compile(r"^# %% cell (\d+)\r?\n", re.MULTILINE)


class EditRefused(Exception):
    """Says why the edit cannot be taken."""


class Draft:
    """The file with the fix made, or a notebook's changed cells. A refused edit stays here, to be mended."""

    def __init__(self, source: files.SourceFile, offer: Offer) -> None:
        self.source, self.before, self.after = source, offer.before[source.path], offer.texts[source.path]
        offset = next((fix.key[2] for fix in offer.fixes if fix.path == source.path), 0)
        self.line = Lines(self.after).line(Alignment(self.before, self.after).nearest(offset))
        self.cells = {cell: new for cell, _, new in changed_parts(source.path, self.before, self.after) if cell}
        if source.notebook is None:
            self.data = source.encode(self.after)
            return
        shown = "".join(f"# %% cell {cell}\n{text}" for cell, text in self.cells.items())
        cell, line = locate(self.after, self.line)
        self.line = Lines(shown).line(max(shown.find(f"# %% cell {cell}\n"), 0)) + line
        self.data = shown.encode(errors="backslashreplace")

    def edit(self) -> str:
        """The file's new text. Raises EditRefused."""
        with tempfile.TemporaryDirectory(prefix="torchlift-") as folder:
            copy = Path(folder, self.source.path.name).with_suffix(".py")
            copy.write_bytes(self.data)
            _run_editor(copy, self.line)
            data = copy.read_bytes() if copy.is_file() else b""
        if not data.strip():
            raise EditRefused("the file came back empty, so the edit was dropped")
        self.data = data
        try:
            return self._checked(self._text(files.decode(copy, data)))
        except FileError as error:
            raise EditRefused(f"{error.cause}; e opens your edit again") from None

    def _text(self, edited: files.SourceFile) -> str:
        path = self.source.path
        if self.source.notebook is None:
            if edited.encoding != self.source.encoding:
                raise FileError(path, f"the file has to stay in {self.source.encoding}")
            return edited.text
        before, *parts = _CELL_HEADING.split(edited.text)
        if before.strip() or [*map(int, parts[::2])] != list(self.cells):
            raise FileError(path, "the `# %% cell` lines have to stay as they are, with nothing above the first")
        sources = (text.removesuffix("\n") for text in parts[1::2])
        cells = split_cells(self.after) | dict(zip(self.cells, sources, strict=True))
        return join_cells(cells, self.source.notebook.unparsed)

    def _checked(self, text: str) -> str:
        path = self.source.path
        try:
            module = Module(path, text)
        except SyntaxError as error:
            raise FileError(path, f"{named_line(text, error.lineno or 1)} is not valid Python: {error.msg}") from None
        for version in (self.before, self.after):
            for name, is_imported in sorted(import_changes(Module(path, version), module).items()):
                if not is_imported:
                    raise FileError(path, f"`{name}` is still used, but no longer imported")
        self.source.encode(text)
        return text


def _run_editor(path: Path, line: int) -> None:
    named = (os.environ.get(variable, "").strip() for variable in ("VISUAL", "EDITOR"))
    editor = next(filter(None, named), "notepad" if sys.platform == "win32" else "vi")
    try:
        # On Windows a backslash is part of a path, and escapes nothing.
        command = shlex.split(editor.replace("\\", "\\\\") if sys.platform == "win32" else editor)
        if Path(command[0]).name.removesuffix(".exe") in _TAKE_A_LINE:
            command.append(f"+{line}")
        # Answers that wait in a pipe are not the editor's to read.
        keyboard = None if sys.stdin.isatty() else subprocess.DEVNULL
        status = subprocess.run([*command, str(path)], stdin=keyboard, check=False).returncode
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise EditRefused(f"the editor `{editor}` cannot be started: {cause}; set $VISUAL or $EDITOR") from None
    if status:
        raise EditRefused(f"`{editor}` exited with {status}, so the edit was dropped")
