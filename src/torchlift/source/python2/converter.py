"""Finds all of Python 2's syntax in a text.

fissix's own fixers are not used: they change its tree, where small edits are needed, so that every other character
stays and every position can be traced.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from torchlift.source.lines import Lines
from torchlift.source.python2 import literals, statements, unpacking
from torchlift.source.python2.conversion import Conversion, Form, Splice
from torchlift.source.python2.grammar import Node, parse_python2
from torchlift.source.python2.indentation import with_even_indentation


def conversions(text: str) -> Iterator[Conversion]:
    """With the indentation as it is, and then with it evened out. Raises SyntaxError."""
    tree, lines = parse_python2(text), Lines(text)
    quotes = [node.value[-1] for node in tree.walk() if node.kind == "STRING"]
    quote = "'" if 2 * quotes.count("'") > len(quotes) else '"'
    # Inner nodes go first, so that of two brackets that close at one place the inner one does.
    splices = [each for node in reversed(list(tree.walk())) for each in _splices(node, lines, quote)]
    yield Conversion(text, splices)
    yield Conversion(text, with_even_indentation(text, tree, splices))


def _splices(node: Node, lines: Lines, quote: str) -> Iterable[Splice]:
    match node.kind:
        case "print_stmt":
            return statements.print_call(node, lines.text, quote)
        case "exec_stmt":
            return statements.exec_call(node)
        case "raise_stmt":
            return statements.raise_call(node, lines.text)
        case "try_stmt":
            return unpacking.handlers(node, lines)
        case "funcdef":
            return unpacking.function(node, lines)
        case "lambdef" | "old_lambdef":
            return unpacking.anonymous_function(node, lines)
        case "listmaker":
            return statements.bare_tuple(node)
        case "atom" if node.children[0].value == "`":
            return statements.backticks(node)
        case "NUMBER":
            return literals.number(node, lines.text)
        case "STRING":
            return literals.string(node)
        case "NOTEQUAL" if node.value == "<>":
            return [Splice(node.start, node.end, "!=", Form.NOT_EQUAL)]
    return ()
