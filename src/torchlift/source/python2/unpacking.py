"""Parameters and exception handlers that took a value apart."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchlift.source.lines import Lines
from torchlift.source.python2.conversion import Form, Splice
from torchlift.source.python2.grammar import Node

_PATTERNS = ("tfpdef", "vfpdef")
_EXCEPTION = re.compile(r"(?:\w+\.)*(?:[A-Z]\w*(?:Error|Exception|Interrupt|Exit)|Exception|StopIteration)")


def function(node: Node, lines: Lines) -> Iterator[Splice]:
    """`def f((a, b)):` takes `a_b`, and starts with `a, b = a_b`."""
    statements = []
    for pattern in _patterns(node.children[2].children[1]):
        name = _name_for(pattern, node)
        yield Splice(pattern.start, pattern.end, name, Form.TUPLE_PARAMETER)
        if _unwrapped(pattern).kind != "NAME":
            statements.append(f"{_target(_unwrapped(pattern))} = {name}")
    if statements:
        yield _at_top(node.children[-1], statements, lines, Form.TUPLE_PARAMETER)


def anonymous_function(node: Node, lines: Lines) -> Iterator[Splice]:
    """`lambda (a, b): b` is `lambda a_b: a_b[1]`."""
    body = node.children[-1]
    for pattern in _patterns(node.children[1]):
        name = _name_for(pattern, node)
        space = " " if pattern.start == node.children[0].end else ""
        yield Splice(pattern.start, pattern.end, space + name, Form.TUPLE_PARAMETER)
        parts = dict(_parts(_unwrapped(pattern), name))
        if again := sorted(parts.keys() & _bound_in(body) - {name}):
            cause = f"this lambda takes `{again[0]}` from a tuple parameter and binds it again; rename one of them"
            raise SyntaxError(cause, ("", lines.line(node.start), 1, ""))
        for read in (each for each in _reads(body) if each.value in parts):
            yield Splice(read.start, read.end, parts[read.value], Form.TUPLE_PARAMETER)


def handlers(node: Node, lines: Lines) -> Iterator[Splice]:
    """Of a `try` statement."""
    for index, clause in enumerate(node.children):
        if clause.kind != "except_clause" or len(clause.children) < 4:
            continue
        _, caught, word, target = clause.children
        # Python 2 overwrote the second class with the exception, which nobody ever meant.
        if word.value == "," and _EXCEPTION.fullmatch(lines.text, target.start, target.end):
            yield Splice(caught.start, caught.start, "(", Form.EXCEPT_SEVERAL)
            yield Splice(target.end, target.end, ")", Form.EXCEPT_SEVERAL)
            continue
        if word.value == ",":
            yield Splice(caught.end, target.start, " as ", Form.EXCEPT)
        if target.kind != "NAME":
            name = _unused("error", lines.text)
            value = f"{name}.args" if target.kind == "atom" else name
            yield Splice(target.start, target.end, name, Form.EXCEPT)
            statement = f"{lines.text[target.start : target.end]} = {value}"
            yield _at_top(node.children[index + 2], [statement], lines, Form.EXCEPT)


def _patterns(parameters: Node) -> list[Node]:
    if parameters.kind in _PATTERNS:
        return [parameters]
    return [each for each in parameters.children if each.kind in _PATTERNS]


def _unwrapped(pattern: Node) -> Node:
    """A name, or the list between the brackets."""
    while pattern.kind in _PATTERNS:
        pattern = pattern.children[1]
    return pattern


def _target(listed: Node) -> str:
    inner = map(_unwrapped, listed.items)
    names = [each.value or f"({_target(each)})" for each in inner]
    return ", ".join(names) if names[1:] else f"({names[0]},)"


def _parts(pattern: Node, whole: str) -> Iterator[tuple[str, str]]:
    if pattern.kind == "NAME":
        yield pattern.value, whole
    for index, item in enumerate(pattern.items):
        yield from _parts(_unwrapped(item), f"{whole}[{index}]")


def _name_for(pattern: Node, owner: Node) -> str:
    if _unwrapped(pattern).kind == "NAME":
        return _unwrapped(pattern).value
    names = [each.value.strip("_") for each in pattern.walk() if each.kind == "NAME"]
    name = "_".join(filter(None, names)) if all(names) else "item"
    return _unused(name, " ".join(each.value for each in owner.walk() if each.kind == "NAME"))


def _unused(name: str, text: str) -> str:
    while re.search(rf"\b{name}\b", text):
        name += "_"
    return name


def _reads(body: Node) -> Iterator[Node]:
    """The names, but for attributes and the keywords of arguments."""
    labels = set()
    for node in body.walk():
        if node.kind == "trailer" and node.children[0].value == ".":
            labels.add(node.children[1].start)
        elif node.kind == "argument" and node.children[1].value == "=":
            labels.add(node.start)
        elif node.kind == "NAME" and node.start not in labels:
            yield node


def _bound_in(body: Node) -> set[str]:
    binders = (each.children[1] for each in body.walk() if each.kind in ("comp_for", "lambdef", "old_lambdef"))
    return {name.value for binder in binders for name in binder.walk()}


def _at_top(block: Node, statements: list[str], lines: Lines, form: Form) -> Splice:
    """Puts statements first in a block, below its docstring."""
    if block.kind != "suite":
        return Splice(block.start, block.start, "".join(f"{each}; " for each in statements), form)
    header_end, _, first = block.children[:3]
    has_docstring = first.kind == "simple_stmt" and first.children[0].kind == "STRING"
    place = (first.children[-1] if has_docstring else header_end).start
    line_break = lines.newline(place) + lines.indentation(first.start)
    return Splice(place, place, "".join(line_break + each for each in statements), form)
