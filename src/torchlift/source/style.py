"""The line length and the quotes that a file keeps to."""

from __future__ import annotations

import configparser
import re
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from torchlift.source.lexing import code_only, string_spans
from torchlift.source.lines import split_lines
from torchlift.source.toml import parse_toml

_USUAL_LENGTHS = (79, 80, 88, 100, 120)
_FORMATTER_DEFAULT = 88
#: A file with longer lines than this keeps to no limit.
_LONGEST_LIMIT = 200
#: A shorter file may have short lines by chance.
_TELLING_LINES = 25
#: Nobody breaks a message or a URL to keep to a limit.
_LONG_STRING = '"' * 25


def preferred_quote(text: str) -> str:
    """The more common one, leaving docstrings aside; `"` on a tie."""
    quotes = [text[start] for start, _ in string_spans(text) if not text.startswith(text[start] * 3, start)]
    return "'" if quotes.count("'") > quotes.count('"') else '"'


def line_length(path: Path, root: Path, text: str) -> int | None:
    """What the nearest settings of a formatter, linter or editor say, or else what the text keeps to."""
    for folder in path.parents:
        if not folder.is_relative_to(root):
            break
        for name, read in _READERS.items():
            try:
                length = read((folder / name).read_text("utf-8-sig"), path.relative_to(folder))
            except (OSError, ValueError, AttributeError, TypeError, configparser.Error):
                continue  # another tool's settings, whose faults are for that tool to report
            if isinstance(length, int) and length > 0:
                return length
    return _length_kept_to(text)


def _length_kept_to(text: str) -> int | None:
    lines = [line.rstrip() for line in split_lines(code_only(text)) if line.strip() and _LONG_STRING not in line]
    lengths = sorted(len(line.expandtabs(4)) for line in lines) or [0]
    longest = lengths[-1 - len(lengths) // 100]  # one line in a hundred may be an exception
    if longest > _LONGEST_LIMIT:
        return None
    if len(lengths) < _TELLING_LINES:
        return max(longest, _USUAL_LENGTHS[-1])
    return next((usual for usual in _USUAL_LENGTHS if longest <= usual), longest)


def _from_ruff(text: str, _: Path) -> object:
    return parse_toml(text).get("line-length", _FORMATTER_DEFAULT)


def _from_pyproject(text: str, _: Path) -> object:
    tools = parse_toml(text).get("tool", {})
    tables = [tools[name] for name in ("ruff", "black", "flake8", "pycodestyle") if name in tools]
    for table in tables:
        for key in ("line-length", "line_length", "max-line-length"):
            if key in table:
                return table[key]
    return _FORMATTER_DEFAULT if "ruff" in tools or "black" in tools else None


def _from_linter(text: str, _: Path) -> object:
    settings = _parse_ini(text)
    for section in ("flake8", "pycodestyle", "pep8"):
        for key in ("max-line-length", "max_line_length"):
            if settings.has_option(section, key):
                return settings.getint(section, key)
    return None


def _from_editorconfig(text: str, path: Path) -> object:
    settings = _parse_ini(f"[preamble]\n{text}")
    for section in reversed(settings.sections()):  # the last one that matches wins
        if settings.has_option(section, "max_line_length") and _matches(section, path):
            return settings.getint(section, "max_line_length")
    return None


def _matches(pattern: str, path: Path) -> bool:
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        return any(_matches(before + option + after, path) for option in choice[1].split(","))
    return fnmatch(path.as_posix() if "/" in pattern else path.name, pattern.lstrip("/").replace("**/", "*"))


def _parse_ini(text: str) -> configparser.ConfigParser:
    settings = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
    settings.read_string(text)
    return settings


_READERS: dict[str, Callable[[str, Path], object]] = {
    ".ruff.toml": _from_ruff,
    "ruff.toml": _from_ruff,
    "pyproject.toml": _from_pyproject,
    ".flake8": _from_linter,
    "setup.cfg": _from_linter,
    "tox.ini": _from_linter,
    ".editorconfig": _from_editorconfig,
}
