from __future__ import annotations

import sys
from typing import Any

import click

from torchlift.cli import options
from torchlift.errors import StreamError, UsageError


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors pass it to every server
@options.running
def lsp(**running: Any) -> None:
    """Show findings and quick fixes in an editor.

    Speaks the Language Server Protocol on stdin and stdout. Only the editor's "verify" action runs your code, and the
    options are for that action.
    """
    if sys.__stdin__ is None:
        raise StreamError("standard input cannot be read: it is closed")
    if sys.stdin.isatty():
        raise UsageError("this command is for an editor to start; name it there as the language server for Python")
    from torchlift.lsp.server import serve
    from torchlift.verify import Options

    serve(Options(**running))


# The verdict goes to the editor, not to a file.
lsp.params = [each for each in lsp.params if each.name != "reports"]
