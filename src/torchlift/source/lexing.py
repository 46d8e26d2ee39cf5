"""Finds comments and strings in source that need not be complete, or even valid."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

# Plain characters are taken in runs: `re` keeps a hundred bytes for each turn of a group.
_COMMENT_OR_STRING = re.compile(
    r"""(?P<comment>\#[^\r\n]*)
      | '''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''
      | \"\"\"[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*\"\"\"
      | '[^'\\\r\n]*(?:(?:\\\r\n|\\.)[^'\\\r\n]*)*'
      | "[^"\\\r\n]*(?:(?:\\\r\n|\\.)[^"\\\r\n]*)*"
    """,
    re.VERBOSE | re.DOTALL,
)
_STRUCTURE = re.compile(
    _COMMENT_OR_STRING.pattern + r"| \\\r?\n | (?P<opens>[(\[{]) | (?P<closes>[)\]}]) | (?P<end>\r\n|\n|\r)",
    re.VERBOSE | re.DOTALL,
)


def comments(text: str) -> Iterator[tuple[int, str]]:
    """Each comment with its offset. The text must not start inside a string."""
    if "#" in text:
        yield from ((match.start(), match.group()) for match in _COMMENT_OR_STRING.finditer(text) if match["comment"])


def string_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _COMMENT_OR_STRING.finditer(text) if not match["comment"]]


def code_only(text: str) -> str:
    """The text at its own length, with comments blanked and each string turned into a run of quotes."""
    return _COMMENT_OR_STRING.sub(lambda match: (" " if match["comment"] else '"') * len(match.group()), text)


def logical_line_end(text: str, start: int) -> int:
    """Just after the first line break from here that is outside brackets and strings, and is not escaped."""
    depth = 0
    for match in _STRUCTURE.finditer(text, start):
        if match["opens"]:
            depth += 1
        elif match["closes"]:
            depth -= 1
        elif match["end"] and depth <= 0:
            return match.end()
    return len(text)


def occurs(pattern: str, text: str) -> bool:
    """Whether the regular expression matches anywhere."""
    return any(each.search(text) for each in _alternatives(pattern))


@lru_cache(maxsize=1024)
def _alternatives(pattern: str) -> list[re.Pattern[str]]:
    """`re` finds a fixed beginning ten times as fast as one of several, so a plain `a|b` is searched in turn."""
    is_plain = re.fullmatch(r"(?:[^\\(\[]|\\[^|])*", pattern)
    return [re.compile(each) for each in (pattern.split("|") if is_plain else [pattern])]
