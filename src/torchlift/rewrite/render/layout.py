"""Indentation, quotes, and whether a statement has its lines to itself."""

from __future__ import annotations

import ast
from collections.abc import Callable
from itertools import chain

from torchlift.analysis.syntax.tree import (
    Module,
    ancestors,
    blocks,
    frames,
    module_of,
    parent,
    position,
    remembered,
    same_tree,
)
from torchlift.source.lexing import string_spans
from torchlift.source.lines import split_lines
from torchlift.source.parsing import parse
from torchlift.source.style import preferred_quote


def starts_its_line(module: Module, statement: ast.AST) -> bool:
    start = module.span(statement)[0]
    line_start = module.lines.line_start(start)
    previous = module.text[max(line_start - 3, 0) : line_start].rstrip("\r\n")
    is_continued = previous.endswith("\\") and "#" not in module.lines.line_text(module.lines.line(start) - 1)
    return not module.text[line_start:start].strip() and not is_continued


def ends_its_line(module: Module, statement: ast.AST) -> bool:
    end = module.span(statement)[1]
    rest = module.text[end : module.lines.line_end(end)].strip().removeprefix(";").strip()
    return not rest or rest.startswith("#")


def start_of_comments(module: Module, offset: int) -> int:
    """Where the comment lines directly above a top-level statement start."""
    line = module.lines.line(offset)
    while line > 1 and module.lines.line_text(line - 1).startswith("#"):
        line -= 1
    return module.lines.starts[line - 1] if line > 2 and offset == module.lines.line_start(offset) else offset


def is_elif(module: Module, statement: ast.AST) -> bool:
    return isinstance(statement, ast.If) and module.text.startswith("elif", module.span(statement)[0])


def indentation(module: Module, node: ast.AST) -> str:
    return module.lines.indentation(module.span(node)[0])


def indent_unit(module: Module, statement: ast.AST) -> str:
    """One level of indentation, as the nearest block has it."""
    nested = (blocks(each)[0][0] for kind in (ast.FunctionDef, ast.For, ast.If) for each in module.nodes(kind)[:1])
    for inner in chain([statement], ancestors(statement), nested):
        outer = parent(inner)
        if isinstance(inner, ast.stmt) and isinstance(outer, ast.stmt):
            deep, shallow = indentation(module, inner), indentation(module, outer)
            if deep.startswith(shallow) and deep != shallow:
                return deep[len(shallow) :]
    return "    "


def with_quotes_of(module: Module, place: ast.AST, text: str) -> str:
    """A template's text, with its plain strings quoted as the file does, or as an f-string around them needs."""
    if '"' not in text and "'" not in text:
        return text
    quote = _quote_of(module.tree)
    if around := [above for above in frames(place) if isinstance(above, ast.JoinedStr)]:
        quote = "'" if module.source(around[-1]).endswith('"') else '"'
    for start, end in string_spans(text):
        content = text[start + 1 : end - 1]
        if not any(character in content for character in "\"'\\"):
            text = text[:start] + quote + content + quote + text[end:]
    return text


@remembered
def _quote_of(tree: ast.Module) -> str:
    return preferred_quote(module_of(tree).text)


def reindent(text: str, old: str, new: str) -> str:
    """Swaps the indentation of every line after the first, except inside strings."""
    return _map_later_lines(text, lambda line: new + line[len(old) :] if line.startswith(old) else line)


def realign(text: str, old_column: int, new_column: int) -> str:
    """Moves continuation lines that were lined up under the expression along with its first line."""

    def shift(line: str) -> str:
        code = line.lstrip(" ")
        width = len(line) - len(code)
        return " " * (width + new_column - old_column) + code if width >= old_column else line

    first_line = split_lines(text)[0].partition("#")[0].rstrip()
    is_hanging = first_line.endswith(("(", "[", "{"))
    return text if is_hanging or old_column == new_column else _map_later_lines(text, shift)


def with_arguments_in_place(module: Module, call: ast.AST, text: str) -> str | None:
    """`text`, a call that begins with the same arguments as one of several lines, with their lines and comments."""
    if not isinstance(call, ast.Call) or call.lineno == call.end_lineno:
        return None
    new: ast.Call = parse(f"({text})").body[0].value  # type: ignore[attr-defined]
    old_items, new_items = (sorted([*each.args, *each.keywords], key=position) for each in (call, new))
    if not old_items or not same_tree(old_items, new_items[: len(old_items)]):
        return None
    function, *added = (
        ast.get_source_segment(f"({text})", each) or "" for each in (new.func, *new_items[len(old_items) :])
    )
    (start, end), opening, last = module.span(call), module.span(call.func)[1], module.span(old_items[-1])[1]
    arguments = module.text[opening:last] + "".join(f", {each}" for each in added) + module.text[last:end]
    if "\n" in function + module.text[start:opening]:
        return None
    column = module.lines.position(opening)[1] - 1
    return function + realign(arguments, column, column + len(function) - (opening - start))


def _map_later_lines(text: str, change: Callable[[str], str]) -> str:
    if "\n" not in text and "\r" not in text:
        return text
    strings, result, offset = string_spans(text), [], 0
    for line in split_lines(text):
        is_fixed = not offset or not line.strip() or any(start < offset < end for start, end in strings)
        result.append(line if is_fixed else change(line))
        offset += len(line)
    return "".join(result)
