"""The `torchlift` command."""

from __future__ import annotations

import importlib
import sys

import click

from torchlift import __version__, interpreter
from torchlift.errors import FileError, UsageError
from torchlift.signals import INTERRUPTED, one_interruption

#: Each command lives in the module of its name, and is imported only when it is asked for.
_COMMANDS = ("migrate", "check", "fix", "review", "verify", "lsp", "rules", "doctor")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            getattr(importlib.import_module(f"torchlift.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None
        )

    def invoke(self, ctx: click.Context) -> object:
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):  # a name that the locale cannot show is no reason to fail
                stream.reconfigure(errors="backslashreplace")
        interpreter.prepare_for_command()
        try:
            with one_interruption():
                return super().invoke(ctx)
        except (UsageError, FileError) as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            click.echo("Interrupted. Each file is either as it was, or wholly rewritten.", err=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="torchlift")
def main() -> None:
    """Move old PyTorch code to today's PyTorch and torch.compile, and show by running it that it still matches.

    Exits with 0 when nothing is left to do, 1 when findings remain or something differs, and 2 when the call is
    wrong or a file or device could not be used.
    """
