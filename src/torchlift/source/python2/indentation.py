"""Python 2 took a tab for the way to the next multiple of eight columns. Python 3 refuses to guess."""

from __future__ import annotations

import re

from torchlift.source.lexing import code_only
from torchlift.source.python2.conversion import Form, Splice
from torchlift.source.python2.grammar import Node

_TAB = 8
_INDENT = re.compile(r"(?<![^\r\n])[ \t]+(?=[^\s])")
_INSERTED_INDENT = re.compile(r"(?<=[\r\n])[ \t]+")


def with_even_indentation(text: str, tree: Node, splices: list[Splice]) -> list[Splice]:
    """The splices, and those that indent with spaces alone; or with tabs alone, if most lines have them and all can."""
    code = code_only(text)
    starts = {child.start for node in tree.walk() if node.kind == "suite" for child in node.children}
    # A line within a string starts with a quote in `code`.
    indents = [each for each in _INDENT.finditer(text) if code[each.start()] != '"']
    of_statements = [each[0] for each in indents if each.end() in starts]
    are_mostly_tabs = 2 * sum(each.startswith("\t") for each in of_statements) > len(of_statements)
    uses_tabs = are_mostly_tabs and all(len(each.expandtabs(_TAB)) % _TAB == 0 for each in of_statements)

    def evened(indent: re.Match[str]) -> str:
        spaces = indent[0].expandtabs(_TAB)
        return spaces.replace(" " * _TAB, "\t") if uses_tabs else spaces

    result = [each._replace(text=_INSERTED_INDENT.sub(evened, each.text)) for each in splices]
    replaced = {offset for each in splices for offset in range(each.start, each.end)}
    for indent in indents:
        if evened(indent) != indent[0] and indent.start() not in replaced:
            result.append(Splice(indent.start(), indent.end(), evened(indent), Form.TABS))
    return result
