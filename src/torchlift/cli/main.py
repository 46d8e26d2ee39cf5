"""The `torchlift` command."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from typing import Any, NoReturn

import click

from torchlift import __version__, interpreter
from torchlift.cli.streams import guarded_streams, say
from torchlift.errors import FileError, StreamError, UsageError
from torchlift.signals import INTERRUPTED, one_interruption

#: Each command lives in the module of its name, and is imported only when it is asked for.
_COMMANDS = ("migrate", "check", "fix", "review", "undo", "verify", "lsp", "rules", "doctor")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            getattr(importlib.import_module(f"torchlift.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None
        )

    def main(self, *arguments: Any, **options: Any) -> Any:
        with guarded_streams():
            try:
                try:
                    return super().main(*arguments, **options)
                finally:
                    sys.stdout.flush()
            except (UsageError, FileError, StreamError) as error:
                _fail(str(error))
            except MemoryError:
                _fail("out of memory; try fewer --jobs, or fewer files at a time")
            except OSError as error:
                _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))

    def invoke(self, ctx: click.Context) -> object:
        if sys.__stdout__ is None:  # before anything is changed that could not be reported
            raise StreamError("standard output cannot be written: it is closed")
        try:
            os.getcwd()
        except FileNotFoundError:
            raise UsageError("the working folder has been deleted") from None
        interpreter.prepare_for_command()
        try:
            with one_interruption():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            with contextlib.suppress(StreamError):
                say("Interrupted. The files are either all as they were, or all rewritten.")
            ctx.exit(INTERRUPTED)


def _fail(cause: str) -> NoReturn:
    with contextlib.suppress(StreamError):
        say(f"error: {cause}")
    sys.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="torchlift")
def main() -> None:
    """Move old PyTorch code to today's PyTorch and torch.compile, and show by running it that it still matches.

    Exits with 0 when nothing is left to do, 1 when findings remain or something differs, and 2 when the call is
    wrong or a file or device could not be used.
    """
