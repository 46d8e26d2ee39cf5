"""Wraps the statements that fixes made too long."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from torchlift.analysis.syntax.tree import Module, find, position, same_tree
from torchlift.rewrite.edits import Edit
from torchlift.rewrite.history import History
from torchlift.rewrite.render import layout
from torchlift.rewrite.render.snippets import parse_statements
from torchlift.rewrite.render.splitting import Splitter
from torchlift.source.lexing import code_only, logical_line_end, string_spans
from torchlift.source.lines import split_lines

_WRAPPED = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr, ast.Assert, ast.Raise)
_HEADED = (ast.If, ast.While, ast.For, ast.With)
_LINE_BREAK = re.compile(r"[ \t]*\\?(?:\r\n|\r|\n)\s*")


def wrapping_edits(module: Module, history: History, width: int) -> list[Edit]:
    """A statement that was too long before is its author's choice, and stays as it is."""
    splitter = Splitter(width, "")
    original = set(split_lines(history.original.text))
    grown = (line for line in split_lines(module.text) if line not in original)
    if all(splitter.fits(line.rstrip()) for line in grown):
        return []
    edits: list[Edit] = []
    for statement in sorted(find(module.tree, ast.stmt), key=position):
        if not isinstance(statement, _WRAPPED + _HEADED) or not layout.starts_its_line(module, statement):
            continue
        start = module.span(statement)[0]
        text = _logical_line(module.text, start)
        indent = layout.indentation(module, statement)
        if _fits(indent + text, splitter) or not _fitted(module, history, statement, splitter):
            continue
        lines = _wrapped(indent, text, Splitter(width, layout.indent_unit(module, statement)))
        new = module.lines.newline(start).join(lines).lstrip()
        if lines and _mean_the_same(text, new, indent, isinstance(statement, _HEADED)):
            edits += _differences(text, new, start)
    return edits


def _logical_line(text: str, start: int) -> str:
    return text[start : logical_line_end(text, start)].rstrip()


def _fits(text: str, splitter: Splitter) -> bool:
    return all(splitter.fits(line.rstrip()) for line in split_lines(text))


def _fitted(module: Module, history: History, statement: ast.stmt, splitter: Splitter) -> bool:
    original = history.original
    start = original.line_start(history.origin(module.text, *module.span(statement)))
    return _fits(_logical_line(original.text, start), splitter)


def _wrapped(indent: str, text: str, splitter: Splitter) -> list[str]:
    """Empty where it cannot be made to fit, or where joining its lines would lose a comment or change a string."""
    end = len(code_only(text).rstrip())
    code, comment = text[:end], text[end:]
    masked = code_only(code)
    has_comment = code.count("#") != sum(code.count("#", *span) for span in string_spans(code))
    if has_comment or ";" in masked or any(_LINE_BREAK.search(code, *span) for span in string_spans(code)):
        return []
    joined = _LINE_BREAK.sub(lambda gap: _joint(code, gap), code)
    lines = splitter.statement(indent, joined)
    if not all(map(splitter.fits, lines)):
        return []
    # A comment that speaks to a tool must stay with its code.
    if splitter.fits(lines[-1] + comment) or re.search(r"#\s*(?:noqa|\w+:)", comment):
        return [*lines[:-1], lines[-1] + comment]
    return [indent + comment.strip(), *lines]


def _joint(code: str, gap: re.Match[str]) -> str:
    return "" if code[gap.start() - 1] in "([{" or code[gap.end()] in ")]}.," else " "


def _mean_the_same(old: str, new: str, indent: str, is_header: bool) -> bool:
    def parsed(text: str) -> list[ast.stmt] | None:
        body = f"\n{indent} pass" if is_header else ""
        return parse_statements(re.sub(r"(?m)^(\s*)elif\b", r"\1if", text) + body, indent)

    return parsed(old) is not None and same_tree(parsed(old), parsed(new))


def _differences(old: str, new: str, offset: int) -> Iterator[Edit]:
    """Small edits, so that each finding in the statement can still be traced to its origin."""
    before, after = (re.findall(r"\w+|\s+|.", text) for text in (old, new))
    for tag, first, last, new_first, new_last in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if tag != "equal":
            start, end = (offset + len("".join(before[:index])) for index in (first, last))
            yield Edit(start, end, "".join(after[new_first:new_last]))
