"""Python 2's own statements and operators."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchlift.source.lexing import code_only
from torchlift.source.python2.conversion import Form, Splice
from torchlift.source.python2.grammar import Node

_CONTINUATION = re.compile(r"[ \t]*\\(?=[\r\n])")
_ENDS_LINE = re.compile(r"(?i)[ub]?['\"].*(?<!\\)\\[nrt]['\"]+", re.DOTALL)


def print_call(node: Node, text: str, quote: str) -> Iterator[Splice]:
    keyword, *items = node.items
    stream = items[1] if items and items[0].value == ">>" else None
    items = items[2:] if stream else items
    options = []
    if node.children[-1].value == ",":
        # Python 2 put no space after a string that ended in a line break or a tab.
        options.append(f"end={quote}{'' if _ends_line(items[-1]) else ' '}{quote}")
    if stream:
        yield from _print_to(stream, keyword, node, items, options, text)
        return
    if not items:
        yield Splice(keyword.end, node.end, "()", Form.PRINT)
        return
    closing = "".join(f", {option}" for option in options) + ")"
    if len(items) == 1 and _is_bracketed(items[0]) and items[0].children[1].kind != "testlist_gexp":
        yield Splice(keyword.end, items[0].start, "", Form.PRINT)
        yield Splice(items[0].end - 1, node.end, closing, Form.PRINT)
        return
    yield from _call(keyword.end, items[0].start, items[-1].end, node.end, closing, text, Form.PRINT)


def _print_to(
    stream: Node, keyword: Node, node: Node, items: list[Node], options: list[str], text: str
) -> Iterator[Splice]:
    keywords = ", ".join([*options, f"file={text[stream.start : stream.end]}"])
    if items:
        yield from _call(keyword.end, items[0].start, items[-1].end, node.end, f", {keywords})", text, Form.PRINT)
    else:
        yield Splice(keyword.end, node.end, f"({keywords})", Form.PRINT)


def _call(opening: int, first: int, last: int, end: int, closing: str, text: str, form: Form) -> Iterator[Splice]:
    """Brackets the text from `first` to `last`, which then needs no backslashes. What is around it goes."""
    gap = text[opening:first]
    line_break = re.search(r"(?:\r\n|\n|\r)[ \t]*$", gap)
    yield Splice(opening, first, f"({line_break[0] if line_break else ''}", form)
    for continuation in _CONTINUATION.finditer(code_only(text[first:last])):
        yield Splice(first + continuation.start(), first + continuation.end(), "", form)
    yield Splice(last, end, closing, form)


def _ends_line(item: Node) -> bool:
    if item.kind == "term" and item.children[1].value == "%":
        item = item.children[0]
    return item.kind == "STRING" and _ENDS_LINE.fullmatch(item.value) is not None


def _is_bracketed(node: Node) -> bool:
    return node.kind == "atom" and node.children[0].value == "(" and len(node.children) == 3


def exec_call(node: Node) -> Iterator[Splice]:
    keyword, code, *rest = node.children
    yield Splice(keyword.end, code.start, "(", Form.EXEC)
    if rest:
        yield Splice(code.end, rest[1].start, ", ", Form.EXEC)
    yield Splice(node.end, node.end, ")", Form.EXEC)


def raise_call(node: Node, text: str) -> Iterator[Splice]:
    if len(node.children) < 4 or node.children[2].value != ",":
        return
    _, kind, value, *trace = node.items
    is_named = text[kind.start : kind.end].rpartition(".")[2][:1].isupper()
    end = trace[0].start if trace else node.end
    method = ".with_traceback(" if trace else ""
    if trace and not is_named and value.kind in ("NAME", "power"):  # the three parts of `sys.exc_info()`
        yield Splice(kind.start, value.start, "", Form.RAISE)
        yield Splice(value.end, end, method, Form.RAISE)
    elif value.value == "None":
        yield Splice(kind.end, end, f"(){method}", Form.RAISE)
    elif value.kind == "atom" and value.children[0].value == "(":  # a tuple gave the arguments
        yield Splice(kind.end, value.start, "", Form.RAISE)
        yield Splice(value.end, end, method, Form.RAISE)
    else:
        yield from _call(kind.end, value.start, value.end, end, f"){method}", text, Form.RAISE)
    if trace:
        yield Splice(node.end, node.end, ")", Form.RAISE)


def backticks(node: Node) -> Iterator[Splice]:
    opening, inner, closing = node.children
    depth = 2 if inner.kind == "testlist1" else 1
    yield Splice(opening.start, opening.end, "repr" + "(" * depth, Form.BACKTICKS)
    yield Splice(closing.start, closing.end, ")" * depth, Form.BACKTICKS)


def bare_tuple(node: Node) -> Iterator[Splice]:
    """`[x for x in 1, 2]`. Only a list allowed it: in a call, the comma starts the next argument."""
    clause = node.children[-1]
    while clause.kind in ("comp_for", "comp_if"):
        for part in (each for each in clause.children if each.kind == "testlist_safe"):
            yield Splice(part.start, part.start, "(", Form.BARE_TUPLE)
            yield Splice(part.end, part.end, ")", Form.BARE_TUPLE)
        clause = clause.children[-1]
