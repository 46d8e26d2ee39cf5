"""Runs the rules over one file."""

from __future__ import annotations

import ast
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlift import __version__
from torchlift.analysis.inference import Inference
from torchlift.analysis.tree import Module, last_name
from torchlift.errors import FileError
from torchlift.rewrite.context import Context
from torchlift.rewrite.rules import Finding, Rule
from torchlift.rewrite.suppression import Suppressions


@dataclass(frozen=True)
class Match:
    rule: Rule
    finding: Finding
    start: int
    end: int


def find_matches(inference: Inference, module: Module, rules: Sequence[Rule], errors: list[FileError]) -> list[Match]:
    """Outer nodes first. A rule that raises costs that one finding, and adds to `errors`."""
    context, suppressions = Context(inference, module), Suppressions(module)
    matches = []
    for rule in rules:
        for node in _candidates(module, rule):
            try:
                finding = rule.check(node, context)
            except Exception as error:
                errors.append(rule_failure(rule, module.path, getattr(node, "lineno", None), error))
                continue
            if finding is not None and not suppressions.covers(rule, finding.at or node):
                matches.append(Match(rule, finding, *module.span(finding.at or node)))
    return sorted(matches, key=lambda match: (match.start, -match.end, match.rule.name))


def rule_failure(rule: Rule, path: Path, line: int | None, error: Exception) -> FileError:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}, torchlift {__version__}"
    return FileError(path, f"the rule {rule.name} failed here with {error!r} ({place}); please report this", line)


def _candidates(module: Module, rule: Rule) -> Iterator[ast.AST]:
    renamed = {alias.asname for alias in module.nodes(ast.alias) if alias.asname and alias.name in rule.named}
    named = sorted(rule.named | renamed)
    for kind in rule.node_types:
        if not named:
            yield from module.nodes(kind)
        elif kind is ast.Attribute:
            yield from (node for name in named for node in module.attributes.get(name, ()))
        elif kind is ast.Name:
            yield from (node for name in named for node in module.names.get(name, ()))
        else:
            yield from (
                node for node in module.nodes(kind) if _known_as(node) in rule.named or _known_as(node) in renamed
            )


def _known_as(node: ast.AST) -> str | None:
    if isinstance(node, ast.keyword | ast.arg):
        return node.arg
    return last_name(
        node.func if isinstance(node, ast.Call) else node.value if isinstance(node, ast.Subscript) else node
    )
