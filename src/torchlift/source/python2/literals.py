"""Numbers and strings that Python 3 refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchlift.source.python2.conversion import Form, Splice
from torchlift.source.python2.grammar import Node

_OCTAL = re.compile(r"0+([1-7][0-7]*)")
_PREFIX = re.compile(r"[A-Za-z]*")
_UNICODE_ESCAPE = r"u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}"
#: In a string of bytes these were two characters, as in a Windows path.
_NO_ESCAPE = re.compile(rf"\\\\|(\\(?!{_UNICODE_ESCAPE}|N\{{)[uUN])")
_IN_RAW_UNICODE = re.compile(rf"\\({_UNICODE_ESCAPE})|\\(\r\n|.)", re.DOTALL)


def number(node: Node, text: str) -> Iterator[Splice]:
    new = node.value.rstrip("lL")
    if octal := _OCTAL.fullmatch(new):
        new = octal[1] if len(octal[1]) == 1 else f"0o{octal[1]}"
    if new != node.value:
        form = Form.LONG if node.value[-1] in "lL" else Form.OCTAL
        yield Splice(node.start, node.end, f"({new})" if text.startswith(".", node.end) else new, form)


def string(node: Node) -> Iterator[Splice]:
    prefix = _PREFIX.findall(node.value)[0]
    body = new = node.value[len(prefix) :]
    if prefix.lower() == "ur":
        # Such a string was raw, except that it read `\u00e9`.
        has_escape = any(match[1] for match in _IN_RAW_UNICODE.finditer(body))
        new = prefix[0] + _IN_RAW_UNICODE.sub(_cooked, body) if has_escape else prefix[1] + body
    elif not prefix:
        new = _NO_ESCAPE.sub(lambda match: f"\\{match[0]}" if match[1] else match[0], body)
    if new != body:
        yield Splice(node.start, node.end, new, Form.STRING)


def _cooked(escape: re.Match[str]) -> str:
    if escape[1]:
        return escape[0]
    if escape[2][0] in "\r\n":
        return f"\\\\\\n{escape[0]}"
    return f"\\\\{escape[0]}" if escape[2] in "\\'\"" else f"\\{escape[0]}"
