"""Reads and writes `# torchlift: ignore[rule]` comments."""

from __future__ import annotations

import ast
import difflib
import re
from dataclasses import dataclass
from functools import cache

from torchlift.analysis.syntax.tree import Module, children, statement_of
from torchlift.rewrite.edits import Edit
from torchlift.rewrite.registry import installed_rules
from torchlift.rewrite.rules import Rule
from torchlift.source.lexing import comments, string_spans
from torchlift.source.lines import Lines

_LEAST_LIKENESS = 0.75
_DIRECTIVE = re.compile(r"#\s*torchlift:\s*ignore(?P<file>-file)?(?:\s*\[(?P<names>[^\]]*)\])?")
_LISTED_NAMES = re.compile(r"#\s*torchlift:\s*ignore\s*\[[^\]]*[^\]\s,](?=[\s,]*\])")


@dataclass(frozen=True)
class _Directive:
    #: Of the comment.
    offset: int
    is_for_file: bool
    #: Of rules and families. Without any, all are ignored.
    names: frozenset[str]

    def applies_to(self, rule: Rule) -> bool:
        return not self.names or not self.names.isdisjoint(_names_of(rule))

    def may_mean(self, rule: Rule) -> bool:
        return any(_closest(name) in _names_of(rule) for name in self.names - _known_names())


@dataclass(frozen=True)
class UnknownName:
    line: int
    message: str


def unknown_names(text: str) -> list[UnknownName]:
    """The names in ignore comments that no installed rule or family has."""
    found = []
    for directive in _directives(text):
        for name in sorted(directive.names - _known_names()):
            advice = f"did you mean {_closest(name)!r}?" if _closest(name) else "`torchlift rules` lists them"
            message = f"this ignore comment names {name!r}, which is no rule or family; {advice}"
            found.append(UnknownName(Lines(text).line(directive.offset), message))
    return found


def _directives(text: str) -> list[_Directive]:
    return [
        _Directive(offset, bool(match["file"]), frozenset((match["names"] or "").replace(",", " ").split()))
        for offset, comment in (comments(text) if "torchlift:" in text else ())
        for match in _DIRECTIVE.finditer(comment)
    ]


def _names_of(rule: Rule) -> set[str]:
    return {rule.name, rule.family, rule.split_from} - {""}


@cache
def _known_names() -> frozenset[str]:
    return frozenset(name for rule in installed_rules() for name in _names_of(rule))


@cache
def _closest(name: str) -> str | None:
    return next(
        iter(difflib.get_close_matches(name.lower(), sorted(_known_names()), n=1, cutoff=_LEAST_LIKENESS)), None
    )


class IgnoreComments:
    """Those of one file."""

    def __init__(self, module: Module) -> None:
        self._directives = [(module.lines.line(each.offset), each) for each in _directives(module.text)]

    def cover(self, rule: Rule, node: ast.AST) -> bool:
        """A comment covers the statement on whose lines it stands."""
        found = self._about(node)
        # Rewriting a whole branch would rewrite an ignored line inside it, whatever rule that line names.
        if isinstance(node, ast.stmt) and hasattr(node, "body") and any(not each.is_for_file for each in found):
            return True
        return any(each.applies_to(rule) for each in found)

    def misspell(self, rule: Rule, node: ast.AST) -> bool:
        """Whether a comment seems meant to cover it, under a name that no rule has."""
        return any(each.may_mean(rule) for each in self._about(node))

    def _about(self, node: ast.AST) -> list[_Directive]:
        if not self._directives:
            return []
        statement = statement_of(node)
        extent = node if hasattr(statement, "body") else statement
        lines = range(getattr(extent, "lineno", statement.lineno), getattr(extent, "end_lineno", 0) + 1)
        return [each for line, each in self._directives if each.is_for_file or line in lines]


def ignore_comment_edit(module: Module, offset: int, rule_name: str) -> Edit | None:
    """The edit that silences the finding that starts at this offset; None where no line can take the comment."""
    node = _innermost_at(module, offset)
    if node is None:
        return None
    lines = module.lines
    covering = sorted(_covering_lines(node), key=lambda line: line < lines.line(offset))
    commented = {lines.line(start): (start, comment) for start, comment in comments(module.text)}
    for start, comment in (commented[line] for line in covering if line in commented):
        if listed := _LISTED_NAMES.search(comment):
            return Edit(start + listed.end(), start + listed.end(), f", {rule_name}")
    strings = string_spans(module.text)
    for line in covering:
        start, text = lines.starts[line - 1], lines.line_text(line)
        end = start + len(text)
        is_continued = text.endswith("\\") and line not in commented
        if not is_continued and not any(first < end < last for first, last in strings):
            return Edit(start + len(text.rstrip(" \t")), end, f"  # torchlift: ignore[{rule_name}]")
    return None


def _innermost_at(module: Module, offset: int) -> ast.AST | None:
    found, pending = None, children(module.tree)
    while pending:
        node = pending.pop()
        if hasattr(node, "lineno"):
            start, end = module.span(node)
            if not start <= offset < end:
                continue
            found = node
        pending += children(node)
    return found


def _covering_lines(node: ast.AST) -> range:
    """The lines on which a comment covers this node, and so every node that starts where it does."""
    statement = statement_of(node)
    extent = node if hasattr(statement, "body") else statement
    first, last = getattr(extent, "lineno", statement.lineno), getattr(extent, "end_lineno", statement.lineno)
    if isinstance(body := getattr(extent, "body", None), list):  # a comment in the block belongs to another finding
        last = max(first, body[0].lineno - 1)
    return range(first, last + 1)
