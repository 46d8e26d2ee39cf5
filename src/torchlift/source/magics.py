"""Turns a cell into Python and back, line for line. Each of IPython's own lines becomes a call that quotes it."""

from __future__ import annotations

import ast
import keyword
import re

from torchlift.source.lexing import logical_line_end
from torchlift.source.lines import split_lines
from torchlift.source.parsing import parse

#: Cell magics that run their body as Python, in the notebook's own namespace.
_TRANSPARENT = frozenset({"time", "capture", "prun"})
_CELL_MAGIC = re.compile(r"\s*%%(\w*)")
_TARGETS = r"[\w.]+(?:[ \t]*,[ \t]*[\w.]+)*[ \t]*=[ \t]*"
_MAGIC = re.compile(rf"({_TARGETS})?(?:%%?[A-Za-z_]|!)|\?|[\w.*\[\]]+\?\??[ \t]*$")
_WITHOUT_PERCENT = re.compile(r"(?:pip|conda|cd|ls|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib|time|timeit) ")
_INTERPOLATION = re.compile(r"\$\w+|\{[^}]*\}")
_NAME = re.compile(r"(?<![\w.%])[A-Za-z_][A-Za-z0-9_]*")
_QUOTED = r"'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'
_STAND_IN = re.compile(rf"(?P<indent>[ \t]*)(?:{_TARGETS})?__(?P<kind>magic|verbatim)__\((?P<quoted>{_QUOTED})")
#: The statement that `%time` runs stays in sight, and at its column.
_TIME, _TIME_MASK = "%time ", '"%ti";'


def is_python(source: str) -> bool:
    """False for a cell that a magic such as `%%bash` takes over."""
    magic = _CELL_MAGIC.match(source)
    return magic is None or magic[1] in _TRANSPARENT


def mask(source: str) -> str:
    """The source must end with a line break."""
    if not is_python(source):
        return mask_whole(source)
    parts, offset, continued_indent = [], 0, None
    while offset < len(source):
        line = split_lines(source[offset : source.index("\n", offset) + 1])[0]
        content, end = _without_end(line)
        code = content.lstrip(" \t")
        indent = content.removesuffix(code)
        if continued_indent is not None:
            parts.append(continued_indent + _stand_in("verbatim", content, end))
            continued_indent = continued_indent if content.endswith("\\") else None
        elif code.startswith("%%") and source[:offset].strip():  # misplaced, and not for `unmask` to move
            parts.append(indent + _stand_in("verbatim", content, end))
        elif code.startswith(_TIME) and code != _TIME and _parses(timed := _TIME_MASK + code.removeprefix(_TIME)):
            parts.append(indent + timed + end)
        elif _MAGIC.match(code) or (_WITHOUT_PERCENT.match(code) and not _is_python_at(source, offset + len(indent))):
            parts.append(indent + _stand_in("magic", code, end))
            continued_indent = indent if code.endswith("\\") else None
        else:
            line = source[offset : logical_line_end(source, offset)]
            parts.append(line)
        offset += len(line)
    return "".join(parts)


def mask_whole(source: str) -> str:
    """For a cell of which nothing is to be read as Python."""
    return "".join(_stand_in("verbatim", *_without_end(line)) for line in split_lines(source))


def unmask(text: str) -> str:
    """Raises ValueError where a stand-in is no longer as `mask` wrote it."""
    lines: list[str] = []
    for line in split_lines(text):
        content, end = _without_end(line)
        code = content.lstrip(" \t")
        if found := _STAND_IN.match(content):
            original = ast.literal_eval(found["quoted"])
            if code != _stand_in(found["kind"], original, ""):
                raise ValueError(f"a fix would have to change `{original}`")
            if found["kind"] == "verbatim":
                lines.append(original + end)
            else:  # a cell magic works only as the first line, so a new import goes below it
                is_displaced = original.startswith("%%") and any(map(str.strip, lines))
                lines.insert(0 if is_displaced else len(lines), found["indent"] + original + end)
        elif code.startswith(_TIME_MASK) or code == _TIME_MASK[:-1]:
            lines.append(content.removesuffix(code) + _TIME + (code[len(_TIME) :] or "pass") + end)
        else:
            lines.append(line)
    return "".join(lines)


def _stand_in(kind: str, line: str, end: str) -> str:
    """It is given the names that the line may read, so that they and their imports count as used."""
    magic = _MAGIC.match(line) if kind == "magic" else None
    targets = (magic[1] or "") if magic else ""
    command = line[len(targets) :]
    read = " ".join(_INTERPOLATION.findall(command)) if command.startswith("!") else command
    names = [name for name in dict.fromkeys(_NAME.findall(read)) if not keyword.iskeyword(name) and name != "print"]
    return f"{targets}__{kind}__({', '.join([repr(line), *names])})  # torchlift: ignore{end}"


def _without_end(line: str) -> tuple[str, str]:
    content = line.rstrip("\r\n")
    return content, line[len(content) :]


def _is_python_at(source: str, offset: int) -> bool:
    return _parses(source[offset : logical_line_end(source, offset)])


def _parses(text: str) -> bool:
    try:
        parse(text)
    except SyntaxError:
        return False
    return True
