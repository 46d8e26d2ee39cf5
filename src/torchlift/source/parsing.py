"""Parses source, including the two old forms that would otherwise block every fix in a file."""

from __future__ import annotations

import ast
import re
import warnings

from torchlift.source.lexing import code_only
from torchlift.source.lines import Lines

#: What a variable or keyword argument called `async` is called in the tree.
ASYNC_NAME = "asyn_"

#: Of syntax nodes. Each term of a sum is a level, and each call of a chain two.
MAX_NESTING = 1000

_ASYNC_AS_NAME = re.compile(r"\basync\b(?!\s+(?:def|for|with)\b)")
_PRINT_STATEMENT = re.compile(r"(?:^|(?<=[:;\r]))[ \t]*(print(?:[ \t](?=[ \t]*[\w\"\[{~\\])|(?=\")))", re.MULTILINE)
_CELL_IN_A_BLOCK = re.compile(r'^[ \t]+"<torchlift cell \d+>"$', re.MULTILINE)


class TooDeep(SyntaxError):
    """Valid Python, perhaps, but beyond what is analysed."""


def parse(text: str) -> ast.Module:
    """Raises SyntaxError. Old forms are masked by text of equal length, so that every position holds."""
    if "<torchlift cell" in text and _CELL_IN_A_BLOCK.search(text):
        raise SyntaxError("a block cannot reach into a notebook's next cell")
    try:
        return _parse(text)
    except SyntaxError:
        masked = mask_old_syntax(text)
        if masked == text:
            raise
    return _parse(masked)


def mask_old_syntax(text: str) -> str:
    code = code_only(text)
    characters = list(text)
    for match in _ASYNC_AS_NAME.finditer(code):
        characters[match.start() : match.end()] = ASYNC_NAME
    for match in _PRINT_STATEMENT.finditer(code):
        characters[match.end(1) - 1] = ","
    return "".join(characters)


def print_statement_lines(text: str) -> list[int]:
    """Where Python 2's `print` statement stands."""
    lines = Lines(text)
    return [lines.line(match.start(1)) for match in _PRINT_STATEMENT.finditer(code_only(text))]


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the user's invalid escapes are not our warnings
        try:
            return ast.parse(text)
        except (RecursionError, MemoryError):
            raise TooDeep("nested too deeply for Python's parser") from None
        except ValueError as error:
            raise SyntaxError(str(error)) from None
