"""Parses Python 2 with fissix, into a tree that knows its offsets."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from fissix.pgen2 import driver, parse, pgen, token, tokenize

from torchlift.source.lexing import code_only, logical_line_end
from torchlift.source.lines import Lines, split_lines

_PRINT_FUNCTION = re.compile(r"\bfrom\s+__future__\s+import\s*(?:\([^)]*|(?:[^\r\n\\]|\\\r?\n)*)\bprint_function\b")
_BRACKET = re.compile(r"[()]")
_KEYWORD_OR_STAR = re.compile(r"(?:^|,)\s*(?:\*|\w+\s*=(?!=))")
_INNERMOST_BRACKETS = re.compile(r"[(\[{][^()\[\]{}]*[)\]}]")


@dataclass(eq=False)
class Node:
    """A rule of the grammar with only one child is that child, except for a bare `print`."""

    #: The name of the rule, as `print_stmt`, or of the token, as `NUMBER`.
    kind: str
    start: int
    end: int
    #: A token's text.
    value: str = ""
    children: tuple[Node, ...] = ()

    def walk(self) -> Iterator[Node]:
        """Parents first, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)

    @property
    def items(self) -> list[Node]:
        """The children without the commas between them."""
        return [child for child in self.children if child.value != ","]


def parse_python2(text: str) -> Node:
    """Raises SyntaxError."""
    lines, grammar = Lines(text), _grammar()

    def build(_: Any, raw: tuple[int, str, Any, list[Node]]) -> Node:
        kind, value, context, children = raw
        if not children:
            line, column = context[1]
            start = lines.starts[line - 1] + column if line <= len(lines.starts) else len(text)
            return Node(token.tok_name[kind], start, start + len(value), value)
        if len(children) == 1 and grammar.number2symbol[kind] != "print_stmt":
            return children[0]
        return Node(grammar.number2symbol[kind], children[0].start, children[-1].end, "", tuple(children))

    try:
        root: Node = driver.Driver(grammar, build).parse_tokens(_tokens(text, lines))
    except parse.ParseError as error:
        raise SyntaxError(_unexpected(error.type, error.value), ("", error.context[1][0], 1, "")) from None
    except tokenize.TokenError as error:
        message, (line, _) = error.args
        raise SyntaxError(message, ("", line, 1, "")) from None
    return root


def _unexpected(kind: int, value: str) -> str:
    names = {token.NEWLINE: "end of line", token.INDENT: "indent", token.DEDENT: "unindent"}
    return f"unexpected {names.get(kind) or (f'`{value[:30]}`' if value.strip() else 'text')}"


@cache
def _grammar() -> Any:
    # `fissix.pygram` would save it in the user's home, and fail where that is read-only.
    with resources.as_file(resources.files("fissix") / "Grammar.txt") as path, warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        return pgen.generate_grammar(str(path))


def _tokens(text: str, lines: Lines) -> Iterator[tuple[Any, ...]]:
    """With `print` and `exec` as keywords only where they open a statement that is more than a call."""
    code = code_only(text)
    has_print_function = _PRINT_FUNCTION.search(code) is not None
    rows = (row if row.endswith("\n") else row.removesuffix("\r") + "\n" for row in split_lines(text))
    opens_statement, depth = True, 0
    for kind, value, start, end, row in tokenize.generate_tokens(lambda: next(rows, "")):
        if kind == token.NAME and value in ("print", "exec"):
            is_function = value == "print" and has_print_function
            after = lines.starts[end[0] - 1] + end[1]
            if is_function or not opens_statement or _is_used_as_function(code[after : logical_line_end(text, after)]):
                value = value.title()
        if kind == token.OP:
            depth += (value in "([{") - (value in ")]}")
        if kind not in (token.COMMENT, token.NL):
            ends_statement = kind in (token.NEWLINE, token.INDENT, token.DEDENT)
            opens_statement = ends_statement or (depth == 0 and value in (";", ":"))
        yield kind, value, start, end, row


def _is_used_as_function(following: str) -> bool:
    """Told from the rest of the line. Most who wrote `print(a, b)` did not want a tuple, so that stays."""
    rest = following.partition(";")[0].strip()
    if not rest.startswith("("):
        return rest.startswith("=")
    depth = 0
    for bracket in _BRACKET.finditer(rest):
        depth += 1 if bracket[0] == "(" else -1
        if depth == 0:
            return bracket.end() == len(rest) or _has_keyword_or_star(rest[1 : bracket.start()])
    return True


def _has_keyword_or_star(arguments: str) -> bool:
    count = 1
    while count:
        arguments, count = _INNERMOST_BRACKETS.subn("_", arguments)
    return _KEYWORD_OR_STAR.search(arguments) is not None
