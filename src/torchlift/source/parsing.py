"""Parses source, including the old forms that would otherwise block every fix in a file."""

from __future__ import annotations

import ast
import re
import sys
import warnings

from torchlift.source.lexing import code_only
from torchlift.source.lines import Lines
from torchlift.source.python2.conversion import Conversion

#: What a variable or keyword argument called `async` is called in the tree.
ASYNC_NAME = "asyn_"

#: Of syntax nodes. Each term of a sum is a level, and each call of a chain two.
MAX_NESTING = 1000
_PARSER_BYTES_PER_CHARACTER = 1000

_ASYNC_AS_NAME = re.compile(r"\basync\b(?!\s+(?:def|for|with)\b)")
_PRINT_STATEMENT = re.compile(r"(?:^|(?<=[:;\r]))[ \t]*(print(?:[ \t](?=[ \t]*[\w\"\[{~\\])|(?=\")))", re.MULTILINE)
_CELL_IN_A_BLOCK = re.compile(r'^[ \t]+"<torchlift cell \d+>"$', re.MULTILINE)
#: In code without strings and comments. Only a text with one of these is worth trying as Python 2.
_HINT_OF_PYTHON2 = r"""(?x) \b(?:print|exec)\b(?![ \t]*\() | \bexec\b.*\bin\b | \b(?:except|raise)\b.*[,(\\] | ` | <>
      | \b(?:\d\w*[lL]\b|0\d) | \b[uU][rR]" | \blambda\b[^:]*\( | \bdef\s+\w+\s*\((?:[^:]*,)?\s*\(
      | \bfor\b[^\]]*\bin\b[^\]]*,[^:]*\]"""


class TooDeep(SyntaxError):
    """Valid Python, perhaps, but beyond what is analysed."""


class InNeitherPython(SyntaxError):
    """The text has Python 2's syntax, and this fault besides."""


def parse(text: str) -> ast.Module:
    """Raises SyntaxError. Python 2's syntax gives the tree of its conversion, with the positions of the text."""
    if "<torchlift cell" in text and _CELL_IN_A_BLOCK.search(text):
        raise SyntaxError("a block cannot reach into a notebook's next cell")
    try:
        return _parse_with_async(text)
    except TooDeep:
        raise
    except SyntaxError as error:
        if not _may_be_python2(text, error):
            raise
        refusal = error
    try:
        conversion, tree = _converted(text)
    except SyntaxError as error:
        raise _real_fault(text, refusal, error) from None
    conversion.place_in_original(tree)
    tree.__dict__["_conversion"] = conversion
    return tree


def conversion_behind(tree: ast.Module) -> Conversion | None:
    """What `parse` had to convert to make this tree."""
    found: Conversion | None = tree.__dict__.get("_conversion")
    return found


def conversion_of(text: str) -> Conversion | None:
    """Of a text that is known to be Python 2, even if Python 3 parses it. None where there is nothing to convert."""
    try:
        conversion, _ = _converted(text)
    except SyntaxError:
        return None
    return conversion if conversion.after != text else None


def mask_old_syntax(text: str) -> str:
    """`async` as a name, and the `print` statement, masked by text of equal length."""
    characters = list(_mask_async(text))
    for match in _PRINT_STATEMENT.finditer(code_only(text)):
        characters[match.end(1) - 1] = ","
    return "".join(characters)


def _mask_async(text: str) -> str:
    if "async" not in text:
        return text
    characters = list(text)
    for match in _ASYNC_AS_NAME.finditer(code_only(text)):
        characters[match.start() : match.end()] = ASYNC_NAME
    return "".join(characters)


def _may_be_python2(text: str, error: SyntaxError) -> bool:
    if (isinstance(error, IndentationError) and "\t" in text) or "unicodeescape" in error.msg:
        return True
    return re.search(_HINT_OF_PYTHON2, code_only(text)) is not None


def _converted(text: str) -> tuple[Conversion, ast.Module]:
    from torchlift.source.python2.converter import conversions

    fault = SyntaxError()
    for masked in conversions(_mask_async(text)):
        conversion = Conversion(text, masked.splices)
        try:
            return conversion, _parse(masked.after)
        except SyntaxError as error:
            error.lineno = conversion.line_before(error.lineno or 1)
            fault = error
            if not isinstance(error, IndentationError):
                break
    raise fault


def _real_fault(text: str, as_python3: SyntaxError, as_python2: SyntaxError) -> SyntaxError:
    """That of the Python which read further."""
    first, line = as_python3.lineno or 1, as_python2.lineno or 1
    lines = Lines(code_only(text))

    def is_python2(number: int) -> bool:
        return number <= len(lines.starts) and re.search(_HINT_OF_PYTHON2, lines.line_text(number)) is not None

    if line < first or not (isinstance(as_python3, TabError) or is_python2(first)):
        return as_python3
    try:
        _parse(mask_old_syntax(text))
    except SyntaxError as error:  # Python names a cause better, such as the bracket that was never closed
        is_unclosed = re.search("never closed|unterminated|unmatched|does not match", error.msg)
        is_same = error.lineno == line and not is_python2(line) and not isinstance(error, TabError)
        if is_unclosed or is_same:
            as_python2 = error
    return InNeitherPython(as_python2.msg, ("", as_python2.lineno, 1, ""))


def _parse_with_async(text: str) -> ast.Module:
    try:
        return _parse(text)
    except SyntaxError:
        masked = _mask_async(text)
        if masked == text:
            raise
    return _parse(masked)


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the user's invalid escapes are not our warnings
        try:
            return ast.parse(text)
        except (RecursionError, MemoryError) as error:
            if isinstance(error, MemoryError) and not _is_parser_stack_full(error, text):
                raise
            raise TooDeep("nested too deeply for Python's parser") from None
        except ValueError as error:
            raise SyntaxError(str(error)) from None


def _is_parser_stack_full(error: MemoryError, text: str) -> bool:
    """Python says so only from 3.12 on. Before that, it was the stack if there is memory enough for this text."""
    if sys.version_info >= (3, 12):
        return "too complex" in str(error)
    try:
        bytes(len(text) * _PARSER_BYTES_PER_CHARACTER)  # reserved, but never touched
    except MemoryError:
        return False
    return True
