"""Command-line flags and writes to attributes. Files are searched for these most, so each file's are gathered once."""

from __future__ import annotations

import re

_FLAG = re.compile(r"--[\w-]+")
_WORD = re.compile(rf"{_FLAG.pattern}|\.\w+ = ")
#: Before `=` or `+=`, an item that is assigned to, or a method that works in place.
_WRITTEN = re.compile(r"\.(\w+)(?=(?:\[[^\n=]{0,200}\])?[ \t]*[-+*/]?=(?!=)|\.\w+_\()")
_UNPACKED = re.compile(r"^[ \t]*\(?([\w.]+(?:[ \t]*,[ \t]*[\w.]+)+)\)?[ \t]*=(?!=)", re.MULTILINE)


def write_to(attribute: str) -> str:
    """The word that finds a write to the attribute, in the spellings of `_WRITTEN` and `_UNPACKED`."""
    return f".{attribute} = "


def is_setting(word: str) -> bool:
    return _WORD.fullmatch(word) is not None


def settings_in(text: str) -> str:
    """The text's flags and writes, as words."""
    unpacked = re.findall(r"\.(\w+)", " ".join(_UNPACKED.findall(text)))
    return "\n".join({*_FLAG.findall(text), *map(write_to, {*_WRITTEN.findall(text), *unpacked})})
