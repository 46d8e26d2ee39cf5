"""The command line: a thin front over the engine."""

from torchlift.cli.main import main

__all__ = ["main"]
